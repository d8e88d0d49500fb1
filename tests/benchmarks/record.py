"""Records a finished cpu course: its lessons, the runs that the docs quote, and the README's figure.

python tests/benchmarks/record.py [OUTPUTS]
"""

import json
import shutil
import sys
from pathlib import Path

import nbformat

from scoreflow_lite import Settings, open_run
from scoreflow_lite.plots.loop import workflows_by_kind
from scoreflow_lite.runs import FREE_SETTINGS

ROOT = Path(__file__).parents[2]
STUDY = ROOT / "outputs" / "reference" / "starter"
KEPT = ("results.jsonl", "start_results.jsonl", "history.jsonl")


def record_lesson(path):
    notebook = nbformat.read(path, as_version=4)
    if notebook.metadata.papermill.exception is not None or not notebook.metadata.papermill.end_time:
        sys.exit(f"{path} did not finish.")
    if notebook.metadata.papermill.parameters not in ({}, {"profile": "cpu"}):
        sys.exit(f"{path} was not run with the cpu profile's defaults.")
    notebook.cells = [cell for cell in notebook.cells if "injected-parameters" not in cell.metadata.get("tags", [])]
    for part in (notebook, *notebook.cells):
        for key in ("papermill", "execution", "widgets"):
            part.metadata.pop(key, None)
    nbformat.write(notebook, ROOT / "notebooks" / path.name)


def record_run(folder):
    """Only runs at the defaults, apart from the seed and a budget. Traces and adapters stay behind."""
    summary = json.loads((folder / "summary.json").read_text(encoding="utf-8"))
    settings, defaults = summary["settings"], vars(Settings())
    if any(settings[name] != defaults[name] for name in defaults if name not in (*FREE_SETTINGS, "seed", "budget")):
        return
    target = STUDY / f"{summary['method']}-seed{settings['seed']}"
    target.mkdir(parents=True, exist_ok=True)
    settings.update(out=None, cache=None)
    (target / "summary.json").write_text(json.dumps(summary, indent=1) + "\n", encoding="utf-8")
    for name in KEPT:
        if (folder / name).exists():
            shutil.copyfile(folder / name, target / name)


if __name__ == "__main__":
    outputs = Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT / "outputs"
    for lesson in sorted(outputs.glob("course/*.ipynb")):
        record_lesson(lesson)
    for summary_file in sorted(outputs.glob("runs/*/summary.json")):
        record_run(summary_file.parent)
    run = open_run(STUDY / "scoreflow-seed0")
    workflows_by_kind(run.rows("start_results"), run.results).savefig(ROOT / "docs" / "workflows_by_kind.png")
