"""Records the times of a finished course. A cpu course's lessons are also copied, with their outputs, to notebooks/.

python tests/benchmarks/record.py [OUTPUTS]
"""

import json
import sys
from pathlib import Path

import nbformat

ROOT = Path(__file__).parents[2]


def record_lesson(path):
    """Returns the key of course.json for the lesson's profile, and the seconds that it took."""
    notebook = nbformat.read(path, as_version=4)
    run = notebook.metadata.papermill
    if run.exception is not None or not run.end_time:
        sys.exit(f"{path} did not finish.")
    if run.parameters == {"profile": "smoke"}:
        return "smoke_seconds", round(run.duration)
    if run.parameters not in ({}, {"profile": "cpu"}):
        sys.exit(f"{path} was not run with the defaults of the cpu or smoke profile.")
    notebook.cells = [cell for cell in notebook.cells if "injected-parameters" not in cell.metadata.get("tags", [])]
    for part in (notebook, *notebook.cells):
        for key in ("papermill", "execution", "widgets"):
            part.metadata.pop(key, None)
    nbformat.write(notebook, ROOT / "notebooks" / path.name)
    return "seconds", round(run.duration)


if __name__ == "__main__":
    outputs = Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT / "outputs"
    times = ROOT / "outputs" / "reference" / "course.json"
    record = json.loads(times.read_text()) if times.exists() else {"format": 1}
    for lesson in sorted(outputs.glob("course/*.ipynb")):
        key, seconds = record_lesson(lesson)
        record.setdefault(key, {})[lesson.stem] = seconds
    times.write_text(json.dumps(record, indent=1) + "\n")
