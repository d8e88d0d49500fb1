"""Copies the lessons of a finished cpu course, with their outputs, to notebooks/.

python tests/benchmarks/record.py [OUTPUTS]
"""

import sys
from pathlib import Path

import nbformat

ROOT = Path(__file__).parents[2]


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


if __name__ == "__main__":
    outputs = Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT / "outputs"
    for lesson in sorted(outputs.glob("course/*.ipynb")):
        record_lesson(lesson)
