"""Which folder a run belongs in, and whether what is there is the same run."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ..errors import ScoreFlowError
from ..progress import say
from ..settings import PLAIN, Settings, outputs_folder, read_options, resolve
from ..storage import fingerprint, write
from ..tasks.loading import is_task_list
from .folder import FORMAT, read_versioned
from .upgrade import RESULTS_VERSION, is_older, stored_settings
from .upgrade.resuming import comparable, mention_unfinished, why_tasks_changed

# These change where and how fast a run goes, not what it finds, so a run may resume with other values.
FREE_SETTINGS = (
    "profile",
    "out",
    "cache",
    "recorded",
    "device",
    "concurrency",
    "max_calls",
    "max_tokens",
    "max_dollars",
)
EARLIER = ".earlier"  # where `again` puts what a folder held


@contextmanager
def claim(method: str, settings: Settings, inputs: dict[str, Any], again: bool = False) -> Iterator[Path]:
    """The folder of this run, new or to be resumed, and locked. `inputs` fingerprints what the settings only name."""
    chosen = {name: value for name, value in asdict(settings).items() if name not in FREE_SETTINGS}
    identity = {"results_version": RESULTS_VERSION, "method": method, "settings": chosen, "inputs": inputs}
    folder = Path(settings.out) if settings.out else folder_for(identity, settings)
    record, lock = folder / "run.json", FileLock(folder / ".lock")
    cache = Path(settings.cache or outputs_folder() / "cache").resolve()
    try:
        contents = [path for path in folder.glob("[!.]*") if path.resolve() != cache]
        if contents and not record.exists():
            raise ScoreFlowError(f"{folder} holds other files and is not a run folder. Name a new or empty one.")
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=0)
    except Timeout:
        raise ScoreFlowError(f"Another process is working in {folder}. Wait for it, or name another folder.") from None
    except OSError as error:
        raise ScoreFlowError(f"Cannot use {folder} as a run folder: {error.strerror}.") from error
    try:
        if again and record.exists():
            set_aside(folder, contents)
        if record.exists():
            check_same(folder, read_versioned(record), identity)
        else:
            write(record, {"format": FORMAT, **identity, "given": settings.given})
        for partial in (*folder.glob(".*.partial"), *folder.glob("adapters/.*.partial")):  # left by a killed process
            partial.unlink()
        yield folder
    finally:
        lock.release()


def folder_for(identity: dict[str, Any], settings: Settings) -> Path:
    """A named cache is in the folder's name: a new one may hold another model's replies under the same name."""
    inputs = {name: value for name, value in identity["inputs"].items() if value != fingerprint([])}
    chosen = {name: value for name, value in identity["settings"].items() if value is not None}
    name = fingerprint(identity | {"settings": chosen, "inputs": inputs, "cache": settings.cache})[:8]
    folder = outputs_folder() / "runs" / f"{identity['method']}-seed{settings.seed}-{name}"
    if not folder.exists():
        mention_unfinished(identity["method"], settings)
    return folder


def settings_to_resume(options: dict[str, Any]) -> Settings | None:
    """If `out` holds a run, its settings under `options`. So it goes on, whatever the defaults are now."""
    given = read_options({name: value for name, value in options.items() if name != "tasks" or not is_task_list(value)})
    record = Path(given.get("out") or "", "run.json")
    if not (given.get("out") and record.is_file()):
        return None
    stored = read_versioned(record)
    values, fresh = stored_settings(stored, record.parent), resolve(given)
    if values["base_url"] == fresh.base_url:  # the user's own profile names that server
        del values["base_url"]
    return resolve(given, values, stored.get("given", ()))


def differences(stored: dict[str, Any], wanted: dict[str, Any]) -> list[str]:
    method, inputs = comparable(stored)
    if method != wanted["method"]:
        return [f"its method was {method}"]
    before = PLAIN | stored_settings(stored, "That folder")
    found = [f"{name} was {before[name]}, not {now}" for name, now in wanted["settings"].items() if before[name] != now]
    changed = [name for name, now in wanted["inputs"].items() if inputs.get(name, now) != now]
    return found + [f"the {name} changed{why_tasks_changed(stored) if name == 'tasks' else ''}" for name in changed]


def check_same(folder: Path, stored: dict[str, Any], wanted: dict[str, Any]) -> None:
    if changes := differences(stored, wanted):
        raise ScoreFlowError(
            f"{folder} holds another run: {'; '.join(changes)}. Name another folder with `out`, or use `again`."
        )
    if is_older(stored):
        say("An earlier release began this run, and it keeps that release's settings. `again` starts it anew.")


def set_aside(folder: Path, contents: list[Path]) -> None:
    """run.json goes last, so that a folder that was cleared halfway is still known as a run's."""
    target = folder / EARLIER / str(len(list(folder.glob(f"{EARLIER}/*"))) + 1)
    try:
        target.mkdir(parents=True)
        for path in sorted(contents, key=lambda path: (path.name == "run.json", path.name != "summary.json")):
            path.rename(target / path.name)
    except OSError as error:
        raise ScoreFlowError(f"Cannot move the earlier run in {folder} aside: {error.strerror}.") from error
