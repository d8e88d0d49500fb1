"""Running lessons through papermill, into an executed notebook and an HTML page each."""

import logging
import os
import sys
import time
from pathlib import Path
from typing import Any
from unittest.mock import patch

from .. import storage
from ..errors import ScoreFlowError
from ..progress import say
from ..settings import outputs_folder
from .exercises import answers_folder
from .notebooks import find_lessons, read_lesson
from .parameters import as_parameters, course_settings


def run_course(lessons: list[str], options: dict[str, Any]) -> Path:
    """Run lessons with `options` as their parameters, and return the index of their pages."""
    from .page import write_pages  # nbconvert is slow to import, and a lesson does not need it

    settings = course_settings(options)
    sources = find_lessons(lessons)
    outputs = Path(settings.out) if settings.out else outputs_folder()
    parameters, folder = as_parameters(options), outputs / "course"
    caption = f"Profile {settings.profile}, seed {settings.seed}, executor {settings.executor}."
    caption += " Where our records had a reply or a score, that one was used." * settings.recorded
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for number, source in enumerate(sources, start=1):
            print(f"[{number}/{len(sources)}] {source.stem}", file=sys.stderr, flush=True)
            start = time.monotonic()
            with storage.unedited(folder / source.name) as target:
                if target.name != source.name:
                    say(f"{folder / source.name} may hold edits, so it stays. This run goes to {target.name}.")
                notebook = run_lesson(source, target, parameters, outputs)
            write_pages(notebook.cells, source, folder, caption)
            print(f"      done in {time.monotonic() - start:.0f} s", file=sys.stderr, flush=True)
    except OSError as error:
        raise ScoreFlowError(f"The course could not write to {folder}: {error}") from None
    return folder / "index.html"


def run_lesson(source: Path, target: Path, parameters: dict[str, Any], outputs: Path) -> Any:
    import papermill
    import zmq
    from nbclient.exceptions import DeadKernelError
    from traitlets.config import Config

    # papermill would warn of each setting that the lesson's parameters cell does not list.
    logging.getLogger("papermill").setLevel(logging.ERROR)
    variables = {"SCOREFLOW_OUTPUTS": str(outputs), "SCOREFLOW_ANSWERS": str(answers_folder())}
    variables["JUPYTER_PATH"] = str(Path(sys.prefix, "share", "jupyter"))  # before any other `python3` kernel
    try:
        with patch.dict(os.environ, variables):
            return papermill.execute_notebook(
                read_lesson(source),
                str(target).replace("{", "{{").replace("}", "}}"),  # papermill takes a path for a format string
                parameters,
                kernel_name="python3",
                language="python",
                config=Config(KernelManager={"transport_encryption": "auto" if zmq.has("curve") else "disabled"}),
                # Progress on the terminal stays out of the notebook. A kernel logs errors as it is shut down.
                extra_arguments=["--IPKernelApp.capture_fd_output=False", "--IPKernelApp.log_level=CRITICAL"],
                progress_bar=sys.stderr.isatty() and {"desc": "      cells", "leave": False},
            )
    except papermill.PapermillExecutionError as error:
        cell = f"cell [{error.exec_count}] ({error.source.strip().splitlines()[0]})"
        cause = f"{error.ename}: {error.evalue}"
        raise ScoreFlowError(f"Lesson {source.stem} failed in {cell}.\n{cause}\nThe details are in {target}.") from None
    except DeadKernelError:
        cause = "its kernel died, which usually means too little memory"
        raise ScoreFlowError(f"Lesson {source.stem} failed: {cause}. {target} shows how far it came.") from None
