"""Set up .venv, then run the course.

    python run.py [LESSON ...] [OPTIONS]   run lessons, and write a page of their results
    python run.py lab [PATH]               open lesson 00 in JupyterLab, or a notebook or folder of your own
    python run.py test [PYTEST ARGS]       ruff, mypy, the tests, and every lesson on the smoke profile
    python run.py test --quick             the same, without the tests that load a model or a kernel
    python run.py COMMAND ...              course, grade, doctor, room, optimize, sweep, evaluate, solve,
                                           compare, inspect, export or settings

`python run.py course --help` lists the options.
"""

# Standard library only, and no syntax newer than Python 2.7's, so that an old Python gets a message.
import hashlib
import os
import platform
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile

ROOT = os.path.dirname(os.path.abspath(__file__))
VENV = os.path.join(ROOT, ".venv")
COMMANDS = "course grade doctor room optimize sweep evaluate solve compare inspect export settings".split()
PLATFORMS = {"Linux": ("x86_64", "aarch64"), "Darwin": ("arm64",), "Windows": ("amd64",)}
UV = "uv==0.13.15"
OLDEST, NEWEST = (3, 11), (3, 14)
LONGEST_ROOT = 60  # characters; below it, .venv and torch's deepest file take 198 of the 259 that Windows allows
FILE_SYSTEM = r"HKLM\SYSTEM\CurrentControlSet\Control\FileSystem"


def unsupported(version, system, machine, bits, macos=""):
    """Why the requirements cannot be installed on this Python, or None."""
    if not OLDEST <= tuple(version[:2]) <= NEWEST:
        message = "scoreflow-lite needs Python %d.%d to %d.%d, and this is %d.%d. Run run.py with one of those."
        return message % (OLDEST + NEWEST + tuple(version[:2]))
    if bits != 64:
        return "scoreflow-lite needs a 64-bit Python, and this one is %d-bit." % bits
    if machine.lower() not in PLATFORMS.get(system, ()):
        message = "scoreflow-lite runs on Linux, Apple silicon and x64 Windows. This Python is for %s on %s."
        hint = " On Apple silicon, install an arm64 Python." if system == "Darwin" else ""
        return message % (system, machine) + hint
    if macos and int(macos.split(".")[0]) < 14:
        return "torch needs macOS 14 or newer, and this is %s." % macos
    return None


def venv_python():
    return os.path.join(VENV, *(("Scripts", "python.exe") if os.name == "nt" else ("bin", "python")))


def output_of(command):
    """What a command prints, or None if it is missing or fails."""
    try:
        return subprocess.check_output(command, stderr=subprocess.DEVNULL, timeout=120).decode(errors="replace")
    except (OSError, subprocess.SubprocessError):
        return None


def read(path):
    if not os.path.isfile(path):
        return ""
    with open(path, encoding="utf-8") as file:
        return file.read()


def torch_backend():
    """uv's `auto` takes Intel's build for any Intel graphics, and CUDA 13 for cards before Turing, which it dropped."""
    nvidia = output_of(["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"])
    capability = re.match(r"\d+\.\d+", nvidia or "")
    if capability and float(capability.group()) < 7.5:
        return "cu126"
    return "auto" if nvidia or re.search("gfx[1-9]", output_of(["rocm_agent_enumerator"]) or "") else "cpu"


def path_too_long(root):
    """Why torch cannot be installed below this folder on Windows, or None."""
    if len(root) <= LONGEST_ROOT or "0x1" in (output_of(["reg", "query", FILE_SYSTEM, "/v", "LongPathsEnabled"]) or ""):
        return None
    message = "This folder's path has %d characters. With over %d, torch's files pass Windows' limit on paths. "
    return message % (len(root), LONGEST_ROOT) + "Move the project to a short path such as C:\\scoreflow."


def install(backend):
    """With torch's build for this machine, from PyTorch's own index; or else with the one that pip finds."""
    requirements = os.path.join(ROOT, "requirements.txt")
    pip = [venv_python(), "-m", "pip", "install", "--disable-pip-version-check"]
    uv = [venv_python(), "-m", "uv", "pip", "install", "--python", venv_python(), "--torch-backend=" + backend]
    if call(pip + [UV]) or call(uv + ["-r", requirements, "--compile-bytecode"]):
        print("uv could not install them, so pip does. Its torch may not suit your GPU: `python run.py doctor` tells.")
        if call(pip + ["-r", requirements]):
            return False
    return call(pip + ["--no-deps", "-e", ROOT]) == 0


def set_up():
    """The stamp is written last, so that an install which was cut short is taken up again."""
    backend, stamp = torch_backend(), os.path.join(VENV, "installed.sha256")
    inputs = [backend, ROOT] + [read(os.path.join(ROOT, name)) for name in ("requirements.txt", "pyproject.toml")]
    digest = hashlib.sha256(repr(inputs).encode()).hexdigest()
    if read(stamp) == digest and output_of([venv_python(), "-c", ""]) is not None:
        return
    if platform.system() == "Windows" and path_too_long(ROOT):
        sys.exit(path_too_long(ROOT))
    if os.path.exists(stamp):
        os.remove(stamp)
    if output_of([venv_python(), "-m", "pip", "--version"]) is None:
        make_venv()
    print("Installing the requirements into .venv. The first time takes some minutes.")
    if not install(backend):
        sys.exit("pip failed; its message is above. The same command tries again, and keeps what was installed.")
    with open(stamp, "w", encoding="utf-8") as file:
        file.write(digest)


def make_venv():
    if os.path.realpath(sys.prefix) == os.path.realpath(VENV):
        sys.exit(".venv has no working pip. Deactivate it, then run this again.")
    shutil.rmtree(VENV, ignore_errors=True)
    if call([sys.executable, "-m", "venv", VENV]):
        sys.exit("Python could not make .venv. On Debian and Ubuntu, install the package python3-venv.")


def call(command, cwd=None, **variables):
    """Run a command as if .venv were active, and return its exit status."""
    path = os.path.dirname(venv_python()) + os.pathsep + os.environ.get("PATH", "")
    # Without JUPYTER_PREFER_ENV_PATH, a user's own python3 kernel would shadow the one in .venv.
    environment = dict(os.environ, PATH=path, JUPYTER_PREFER_ENV_PATH="1", **variables)
    environment.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # for a notebook that imports torch before scoreflow_lite
    sys.stdout.flush()
    # Ctrl-C reaches the child too. It decides when to stop, and may need time to save its work.
    previous = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        status = subprocess.call(command, cwd=cwd, env=environment)
    finally:
        signal.signal(signal.SIGINT, previous)
    return status if status >= 0 else 128 - status


def test(arguments):
    module = [venv_python(), "-m"]
    for check in (["ruff", "check", "."], ["ruff", "format", "--check", "."], ["mypy"]):
        status = call(module + check, cwd=ROOT)
        if status:
            return status
    # As testpaths, the two folders give way to any file that the arguments name.
    pytest = ["pytest", "--nbval-lax", "--nbval-current-env", "-o", "testpaths=tests notebooks"]
    if "--quick" in arguments:
        pytest = ["pytest", "--quick"]
        arguments = [argument for argument in arguments if argument != "--quick"]
    variables = {"SCOREFLOW_PROFILE": "smoke"}
    if not arguments:  # two workers, each on half of the cores
        arguments = ["-n", "2", "--dist", "loadgroup"]
        variables["OMP_NUM_THREADS"] = str(max(1, (os.cpu_count() or 2) // 2))
    with tempfile.TemporaryDirectory(prefix="scoreflow-", ignore_cleanup_errors=True) as outputs:
        return call(module + pytest + arguments, cwd=ROOT, SCOREFLOW_OUTPUTS=outputs, **variables)


def lab(arguments):
    path, root = os.path.join(ROOT, "notebooks", "00_start_here.ipynb"), ROOT
    if arguments and not arguments[0].startswith("-"):
        path, arguments = os.path.abspath(arguments[0]), arguments[1:]
        if not os.path.exists(path):
            sys.exit("There is no notebook or folder at %s." % path)
        if not path.startswith(ROOT + os.sep):  # JupyterLab opens nothing outside its root
            root = path if os.path.isdir(path) else os.path.dirname(path)
    return call([venv_python(), "-m", "jupyterlab", "--ServerApp.root_dir=" + root, path] + arguments, cwd=ROOT)


def main(arguments):
    # On Windows platform.machine() names the processor, not what this Python was built for.
    machine = sysconfig.get_platform().replace("win-", "") if os.name == "nt" else platform.machine()
    bits = 64 if sys.maxsize > 2**32 else 32
    problem = unsupported(sys.version_info, platform.system(), machine, bits, platform.mac_ver()[0])
    if problem:
        sys.exit(problem)
    command = arguments[0] if arguments else None
    if command in ("-h", "--help"):
        print(__doc__)
        return 0
    set_up()
    if command == "test":
        return test(arguments[1:])
    if command == "lab":
        return lab(arguments[1:])
    return call([venv_python(), "-m", "scoreflow_lite"] + ([] if command in COMMANDS else ["course"]) + arguments)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
