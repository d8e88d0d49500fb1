"""Which folder a run belongs in, and whether what is there is the same run."""

import itertools
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ..errors import ScoreFlowError
from ..settings import PLAIN, Settings, outputs_folder
from ..storage import fingerprint, read_versioned, write
from .folder import FORMAT, RESULTS_VERSION, check_release

# These change where and how fast a run goes, not what it finds, so a run may resume with other values.
FREE_SETTINGS = "profile out cache recorded device concurrency max_calls max_tokens max_dollars".split()
OWN_CODE = "source of your functions"


@contextmanager
def claim(
    method: str, settings: Settings, inputs: dict[str, str], again: bool = False, mark: str = ""
) -> Iterator[Path]:
    """The folder of this run, new or to be resumed, and locked. `inputs` fingerprints what the settings only name.

    A user's function can read anything, so a finished run that had one is kept only if it holds the file `mark`, which
    a sweep leaves in its runs until it ends.
    """

    def is_stale(folder: Path) -> bool:
        return bool(inputs.get(OWN_CODE)) and (folder / "summary.json").exists() and not (folder / mark).is_file()

    chosen = settings.values(name for name in PLAIN if name not in FREE_SETTINGS)
    identity = {"results_version": RESULTS_VERSION, "method": method, "settings": chosen, "inputs": inputs}
    folder = Path(settings.out or next(itertools.filterfalse(is_stale, folders_for(identity, settings))))
    record, cache = folder / "run.json", Path(settings.cache or outputs_folder() / "cache").resolve()
    with ExitStack() as held:
        try:
            contents = [path for path in folder.glob("[!.]*") if path.resolve() != cache]
            if contents and not record.exists():
                raise ScoreFlowError(f"{folder} holds other files and is not a run folder. Name a new or empty one.")
            held.enter_context(FileLock(folder / ".lock", timeout=0))
            if record.exists() and not again:
                check_same(folder, read_versioned(record, FORMAT), identity)
            if record.exists() and (again or is_stale(folder)):
                set_aside(folder, contents)
        except OSError as error:
            cause = "Another process is working in it" if isinstance(error, Timeout) else error.strerror
            raise ScoreFlowError(f"Cannot use {folder} as a run folder. {cause}.") from error
        if not record.exists():
            write(record, {"format": FORMAT, **identity})
        for partial in folder.rglob(".*.partial"):  # left by a killed process
            partial.unlink()
        if mark:
            (folder / mark).touch()
        yield folder


def folders_for(identity: dict[str, Any], settings: Settings) -> Iterator[Path]:
    """A named cache is in the folder's name: a new one may hold another model's replies under the same name."""
    chosen = {name: value for name, value in identity["settings"].items() if value not in (None, ())}
    name = fingerprint(identity | {"settings": chosen, "cache": settings.cache})[:8]
    for ending in itertools.chain([""], (f"-{number}" for number in itertools.count(2))):
        yield outputs_folder() / "runs" / f"{identity['method']}-seed{settings.seed}-{name}{ending}"


def check_same(folder: Path, stored: dict[str, Any], wanted: dict[str, Any]) -> None:
    check_release(folder, stored)
    before = PLAIN | stored["settings"] | {"its method": stored["method"]}
    now = {"its method": wanted["method"]} | wanted["settings"]
    changes = [f"{n} was {before[n]}, not {now[n]}" for n in now if fingerprint(before[n]) != fingerprint(now[n])]
    changes += [f"the {name} changed" for name, now in wanted["inputs"].items() if stored["inputs"].get(name) != now]
    if changes:
        raise ScoreFlowError(
            f"{folder} holds another run: {'; '.join(changes)}. Name another folder with `out`, or use `again`."
        )


def set_aside(folder: Path, contents: list[Path]) -> None:
    """run.json goes last, so that a folder that was cleared halfway is still known as a run's."""
    target = folder / ".earlier" / str(len(list(folder.glob(".earlier/*"))) + 1)
    target.mkdir(parents=True)
    for path in sorted(contents, key=lambda path: (path.name == "run.json", path.name != "summary.json")):
        path.rename(target / path.name)
