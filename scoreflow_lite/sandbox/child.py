"""The script that the child process runs: guard itself, run one program, report how it ended.

It starts thousands of times a run, so it imports next to nothing. Arguments: the seconds it may live, the installed
packages that it may import, then the folders of installed packages.
Standard input: the program's length in bytes, a newline, the program.
"""

import builtins
import faulthandler
import os
import sys

# Audit events, by the start of their names. Any other of these modules is taken to change the paths that it is given.
FILE_MODULES = ("os.", "shutil.", "sqlite3.connect", "_winapi.")
READS = ("os.listdir", "os.scandir", "os.walk", "os.fwalk", "os.listxattr", "os.getxattr")
HARMLESS = ("os.putenv", "os.unsetenv", "os.add_dll_directory", "socket.gethostname")
PROCESSES = ("os.exec", "os.fork", "os.kill", "os.posix_spawn", "os.spawn", "os.startfile", "os.system", "subprocess.")
LINKS = ("os.link", "os.symlink", "_winapi.CreateJunction")
# These parts of the standard library write files in C, which raises no audit event.
UNGUARDED = ("_dbm", "_gdbm", "_tkinter", "readline")
WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND


def resolve(path: str | bytes | os.PathLike) -> str:
    return os.path.normcase(os.path.realpath(os.fsdecode(path))) + os.sep


def refuse_process(*_: object) -> None:
    raise PermissionError("a program may not start or signal a process")


class ImportGuard:
    """An installed package may write files where the audit hook cannot see it, so only checked ones are imported."""

    def __init__(self, allowed: list[str], folders: list[str]) -> None:
        self.allowed, self.folders = allowed, folders

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if path is not None or name in self.allowed:
            return
        is_installed = name not in sys.stdlib_module_names and sys.meta_path[-1].find_spec(name, self.folders)
        if is_installed or name in UNGUARDED:
            raise ModuleNotFoundError(f"No module named '{name}'", name=name)


def confine_sqlite() -> None:
    """SQLite opens further files by itself, for ATTACH, VACUUM INTO and a URI."""
    sqlite3 = __import__("sqlite3")
    connect = sqlite3.connect

    def confined(database: object, *args: object, **options: object) -> object:
        if str(database).startswith("file:"):
            raise PermissionError("a program may not open a database by its URI")
        connection = connect(database, *args, **options)
        connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
        return connection

    vars(sqlite3)["connect"] = confined


def guard() -> None:
    """From here on, write only in the current folder, and read only there, in Python's and in the time zones'."""
    writable = (resolve("."), resolve(os.devnull))
    readable = (*writable, *map(resolve, sys.path + os.environ["PYTHONTZPATH"].split(os.pathsep)))

    def check(path: object, folders: tuple[str, ...]) -> None:
        if not isinstance(path, str | bytes | os.PathLike) or resolve(path).startswith(folders):
            return
        # Some installers fill site-packages with links into their own cache.
        if folders is not readable or not os.path.normcase(os.path.abspath(os.fsdecode(path))).startswith(installed):
            raise PermissionError("a program may not touch files outside its folder")

    def audit(event: str, args: tuple) -> None:
        if event == "open":
            check(args[0], writable if args[2] & WRITING else readable)
        elif event.startswith((*PROCESSES, "webbrowser.")) or event.endswith("Process"):
            refuse_process()
        elif event in LINKS:
            raise PermissionError("a program may not make links")
        elif event.startswith("socket.") and event not in HARMLESS:
            raise PermissionError("a program may not use the network")
        elif event.startswith(FILE_MODULES) and event not in HARMLESS:
            for path in args:
                check(path, readable if event in READS else writable)

    installed = tuple(os.path.normcase(folder) + os.sep for folder in sys.path)
    if os.name == "posix":  # multiprocessing calls this directly, and it raises no audit event
        vars(__import__("_posixsubprocess"))["fork_exec"] = refuse_process
    sys.addaudithook(audit)


def describe(error: BaseException, source: str) -> str:
    text = f"{error.msg} (line {error.lineno})" if isinstance(error, SyntaxError) else str(error)
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    if isinstance(error, AssertionError) and trace and trace.tb_frame.f_code.co_filename == "<program>":
        text = text or source.split("\n")[trace.tb_lineno - 1].strip()
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def run(source: str) -> str:
    """Return "ok" if the program ran to its end, "exit" for exit(0), nothing for another exit, or "!" and its error."""
    module = sys.modules["__main__"] = type(sys)("__main__")
    vars(builtins).update(exit=sys.exit, quit=sys.exit)  # the `site` module, skipped for speed, would add these
    if "random" in source:
        __import__("random").seed(0)
    if "sqlite3" in source:
        confine_sqlite()
    try:
        exec(compile(source, "<program>", "exec"), vars(module))
    except SystemExit as stop:
        return "exit" if stop.code in (0, None) else ""
    except BaseException as error:
        return "!" + describe(error, source)
    return "ok"


def main() -> None:
    report, output, leave, write = os.dup(2), sys.stdout, os._exit, os.write
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    # If the parent is killed, this timer still ends the child, even in the middle of one huge multiplication.
    faulthandler.dump_traceback_later(float(sys.argv[1]), exit=True)
    sys.meta_path.insert(0, ImportGuard(sys.argv[2].split(","), sys.argv[3:]))
    sys.path += sys.argv[3:]
    sys.argv = ["program"]
    source = sys.stdin.buffer.read(int(sys.stdin.buffer.readline())).decode("utf-8")
    guard()
    try:
        write(report, run(source)[:500].encode("utf-8", "replace"))
        output.flush()
    finally:
        leave(0)  # without waiting for the program's threads


if __name__ == "__main__":
    main()
