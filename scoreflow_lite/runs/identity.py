"""Which folder a run belongs in, and whether what is there is the same run."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ..errors import ScoreFlowError
from ..progress import say
from ..settings import Settings, outputs_folder
from ..storage import fingerprint, is_main_process, write
from .folder import FORMAT, read_versioned

# Raise this whenever the same settings would give another result, or a default changes. A file without it has 1.
# A new setting needs no new version, as long as its value in `Settings()` does what was done without it.
RESULTS_VERSION = 2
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
# Results version 1 had other defaults for these, on some profile or task set.
CHANGED_DEFAULTS = (
    "tasks",
    "generator",
    "executor",
    "quantize_executor",
    "prompts",
    "temperature",
    "learning_rate",
    "winner_likelihood",
)
EARLIER = ".earlier"  # where `again` puts what a folder held


@contextmanager
def claim(method: str, settings: Settings, inputs: dict[str, Any], again: bool = False) -> Iterator[Path]:
    """The folder of this run, new or to be resumed, and locked. `inputs` fingerprints what the settings only name."""
    chosen = {name: value for name, value in asdict(settings).items() if name not in FREE_SETTINGS}
    identity = {"results_version": RESULTS_VERSION, "method": method, "settings": chosen, "inputs": inputs}
    folder = Path(settings.out) if settings.out else folder_for(identity, settings, again)
    if not is_main_process():
        yield folder
        return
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
            write(record, {"format": FORMAT, **identity})
        for partial in (*folder.glob(".*.partial"), *folder.glob("adapters/.*.partial")):  # left by a killed process
            partial.unlink()
        yield folder
    finally:
        lock.release()


def folder_for(identity: dict[str, Any], settings: Settings, again: bool) -> Path:
    """Settings at their defaults stay out of the name, so that a new setting renames no run.

    A named cache is in it: a new one may hold another model's replies under the same name.
    """
    defaults = asdict(Settings())
    changed = {name: value for name, value in identity["settings"].items() if value != defaults[name]}
    inputs = {name: value for name, value in identity["inputs"].items() if value != fingerprint([])}
    name = fingerprint(identity | {"settings": changed, "inputs": inputs, "cache": settings.cache})[:8]
    runs, start = outputs_folder() / "runs", f"{identity['method']}-seed{settings.seed}-"
    if not again and not (runs / f"{start}{name}").exists():
        for record in sorted(runs.glob(f"{start}*/run.json")):
            with suppress(ScoreFlowError):  # another run's damaged folder is no reason to stop this one
                stored = read_versioned(record)
                unfinished = not record.with_name("summary.json").exists()
                if unfinished and is_older(stored) and not differences(stored, identity):
                    return record.parent
    return runs / f"{start}{name}"


def with_earlier_defaults(options: dict[str, Any]) -> dict[str, Any]:
    """If `out` holds a run that an earlier release began, the same command means what it meant then."""
    out = options.get("out")
    record = Path(os.path.expanduser(out), "run.json") if isinstance(out, str | os.PathLike) else None
    if not (record and os.path.isfile(record)):
        return options
    stored = read_versioned(record)
    before = asdict(Settings()) | stored["settings"]
    kept = [*CHANGED_DEFAULTS] if is_older(stored) else []
    if "blocks" not in stored["settings"]:
        kept.append("blocks")
    return options | {name: before[name] for name in kept if options.get(name) is None}


def is_older(stored: dict[str, Any]) -> bool:
    return bool(stored.get("results_version", 1) < RESULTS_VERSION)


def differences(stored: dict[str, Any], wanted: dict[str, Any]) -> list[str]:
    if stored["method"] != wanted["method"]:
        return [f"its method was {stored['method']}"]
    before = asdict(Settings()) | stored["settings"]  # a setting that is newer than the folder had its default there
    found = [f"{name} was {before[name]}, not {now}" for name, now in wanted["settings"].items() if before[name] != now]
    for name, now in wanted["inputs"].items():
        corrected_since = is_older(stored) and name == "grading of the tasks"
        if stored["inputs"].get(name, now) != now and not corrected_since:
            found.append(f"the {name} changed")
    return found


def check_same(folder: Path, stored: dict[str, Any], wanted: dict[str, Any]) -> None:
    if changes := differences(stored, wanted):
        raise ScoreFlowError(
            f"{folder} holds another run: {'; '.join(changes)}. Name another folder with `out`, or use `again`."
        )
    if is_older(stored):
        say("An earlier release began this run. Training and grading have changed since; `again` starts it anew.")


def set_aside(folder: Path, contents: list[Path]) -> None:
    """run.json goes last, so that a folder that was cleared halfway is still known as a run's."""
    target = folder / EARLIER / str(len(list(folder.glob(f"{EARLIER}/*"))) + 1)
    try:
        target.mkdir(parents=True)
        for path in sorted(contents, key=lambda path: (path.name == "run.json", path.name != "summary.json")):
            path.rename(target / path.name)
    except OSError as error:
        raise ScoreFlowError(f"Cannot move the earlier run in {folder} aside: {error.strerror}.") from error
