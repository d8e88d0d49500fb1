"""An installed package has no checkout beside it."""

import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
PROGRAM = """
from scoreflow_lite import evaluate
from scoreflow_lite.course import recorded_runs
from scoreflow_lite.course.notebooks import find_lessons, lessons_folder, read_blank

lessons, [record, *_] = find_lessons([]), recorded_runs("scoreflow")
assert all(map(read_blank, lessons)) and (lessons_folder() / "minimal_scoreflow.py").is_file()
options = dict(profile="cpu", split="test", n_test=3)
run = evaluate("cot", recorded=True, max_calls=0, **options)
assert run.results == evaluate("cot", score_table=True, **options).results
print(len(lessons), len(run.results), lessons[0], record.folder, sep="\\n")
"""


def test_the_wheel_carries_the_lessons_the_records_and_the_recorded_replies(tmp_path):
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, ROOT], check=True)
    [wheel] = tmp_path.glob("*.whl")
    shutil.unpack_archive(wheel, tmp_path, "zip")
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM], cwd=tmp_path, text=True)
    lessons, results, *paths = printed.splitlines()[-4:]
    assert (lessons, results) == ("14", "3")
    assert all(Path(path).resolve().is_relative_to(tmp_path.resolve()) for path in paths)
