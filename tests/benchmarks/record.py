"""Copies the lessons of a finished cpu course, with their outputs, to notebooks/, and records their times.

python tests/benchmarks/record.py [OUTPUTS]
"""

import json
import sys
from pathlib import Path

import nbformat

ROOT = Path(__file__).parents[2]


def record_lesson(path):
    """Returns the seconds that the lesson took."""
    notebook = nbformat.read(path, as_version=4)
    if notebook.metadata.papermill.exception is not None or not notebook.metadata.papermill.end_time:
        sys.exit(f"{path} did not finish.")
    if notebook.metadata.papermill.parameters not in ({}, {"profile": "cpu"}):
        sys.exit(f"{path} was not run with the cpu profile's defaults.")
    seconds = round(notebook.metadata.papermill.duration)
    notebook.cells = [cell for cell in notebook.cells if "injected-parameters" not in cell.metadata.get("tags", [])]
    for part in (notebook, *notebook.cells):
        for key in ("papermill", "execution", "widgets"):
            part.metadata.pop(key, None)
    nbformat.write(notebook, ROOT / "notebooks" / path.name)
    return seconds


if __name__ == "__main__":
    outputs = Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT / "outputs"
    times = ROOT / "outputs" / "reference" / "course.json"
    seconds = json.loads(times.read_text())["seconds"] if times.exists() else {}
    seconds |= {lesson.stem: record_lesson(lesson) for lesson in sorted(outputs.glob("course/*.ipynb"))}
    times.write_text(json.dumps({"format": 1, "seconds": seconds}, indent=1) + "\n")
