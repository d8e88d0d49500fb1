"""Running the lessons through papermill."""

import asyncio
import logging
import os
import sys
import time
from itertools import count
from pathlib import Path
from typing import Any

from .. import storage
from ..errors import ScoreFlowError
from ..progress import say
from ..settings import Settings, outputs_folder
from .exercises import answers_folder
from .notebooks import find_lessons, open_notebook, read_lesson, sources_in
from .page import write_page
from .parameters import course_settings


def run_course(lessons: list[str], options: dict[str, Any]) -> Path:
    """Run lessons with `options` as their parameters, and return the index of their pages."""
    settings = course_settings(options)
    sources = find_lessons(lessons)
    outputs = Path(settings.out) if settings.out else outputs_folder()
    parameters, folder = as_parameters(options), outputs / "course"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for number, source in enumerate(sources, start=1):
            print(f"[{number}/{len(sources)}] {source.stem}", file=sys.stderr, flush=True)
            start, target = time.monotonic(), free_copy(folder / source.name)
            if target.name != source.name:
                say(f"{folder / source.name} may hold someone's edits, so it stays. This run goes to {target.name}.")
            try:
                notebook = run_lesson(source, target, parameters, outputs)
            finally:
                seal(target)
            write_page(notebook, folder / f"{source.stem}.html", caption(settings))
            print(f"      done in {time.monotonic() - start:.0f} s", file=sys.stderr, flush=True)
    except OSError as error:
        raise ScoreFlowError(f"The course could not write to {folder}: {error}") from None
    return folder / "index.html"


def caption(settings: Settings) -> str:
    text = f"Profile {settings.profile}, seed {settings.seed}, executor {settings.executor}."
    return f"{text} Where our records had a reply or a score, that one was used." if settings.recorded else text


def seal_of(notebook: Any) -> dict[str, Any]:
    return {"format": 1, "sources": storage.fingerprint(sources_in(notebook))}


def seal(path: Path) -> None:
    """Note in an executed copy what its cells hold, so that the next run can see whether someone has edited it."""
    import nbformat

    if path.exists():
        notebook = nbformat.read(path, as_version=4)
        notebook.metadata["scoreflow"] = seal_of(notebook)
        storage.write_bytes(path, f"{nbformat.writes(notebook)}\n".encode())


def free_copy(path: Path) -> Path:
    """The path, or else the first numbered one, that holds nothing but what a run left there."""
    others = (path.with_stem(f"{path.stem}-{number}") for number in count(2))
    while path.exists() and not is_sealed(path):
        path = next(others)
    return path


def is_sealed(path: Path) -> bool:
    try:
        notebook = open_notebook(path)
    except ScoreFlowError:
        return False
    return bool(notebook.metadata.get("scoreflow") == seal_of(notebook))


def as_parameters(options: dict[str, Any]) -> dict[str, Any]:
    """The options that were given, checked, as a lesson's parameters. There, None would mean "not given"."""
    settings = Settings.create(**options)
    given = {name: getattr(settings, name) for name, value in options.items() if value is not None and name != "out"}
    return {name: "none" if value is None else value for name, value in given.items()}


def run_lesson(source: Path, target: Path, parameters: dict[str, Any], outputs: Path) -> Any:
    import papermill
    from nbclient.exceptions import DeadKernelError

    # papermill would warn of each setting that the lesson's parameters cell does not list.
    logging.getLogger("papermill").setLevel(logging.ERROR)
    try:
        return papermill.execute_notebook(
            read_lesson(source),
            str(target).replace("{", "{{").replace("}", "}}"),  # papermill takes a path for a format string
            parameters,
            kernel_name="python3",
            language="python",
            kernel_manager_class=own_kernel(outputs),
            # Progress that a lesson writes to the terminal stays out of the saved notebook.
            extra_arguments=["--IPKernelApp.capture_fd_output=False"],
            progress_bar=sys.stderr.isatty() and {"desc": "      cells", "leave": False},
        )
    except papermill.PapermillExecutionError as error:
        cell = f"cell [{error.exec_count}] ({error.source.strip().splitlines()[0]})"
        cause = f"{error.ename}: {error.evalue}"
        raise ScoreFlowError(f"Lesson {source.stem} failed in {cell}.\n{cause}\nThe details are in {target}.") from None
    except DeadKernelError:
        cause = "its kernel died, which usually means too little memory"
        raise ScoreFlowError(f"Lesson {source.stem} failed: {cause}. {target} shows how far it came.") from None


def own_kernel(outputs: Path) -> type:
    """A kernel manager that starts this interpreter, whatever other `python3` kernel the user has installed."""
    import zmq
    from jupyter_client.kernelspec import KernelSpecManager
    from jupyter_client.manager import AsyncKernelManager

    class OwnKernel(AsyncKernelManager):
        async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
            self.kernel_spec_manager = KernelSpecManager(kernel_dirs=[])
            self.transport_encryption = "auto" if zmq.has("curve") else "disabled"  # a kernel warns without it
            folders = {"SCOREFLOW_OUTPUTS": str(outputs), "SCOREFLOW_ANSWERS": str(answers_folder())}
            await super().start_kernel(**options, env=os.environ | folders)

        async def shutdown_kernel(self, now: bool = False, restart: bool = False) -> None:  # type: ignore[override]
            # A shutdown opens with an interrupt. A kernel still closing papermill's last request logs that as an error.
            await asyncio.sleep(0.25)
            await super().shutdown_kernel(now, restart)

    return OwnKernel
