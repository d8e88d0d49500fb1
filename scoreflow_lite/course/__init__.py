"""What a lesson imports, and what runs the lessons. Importing this loads neither papermill nor torch."""

from .exercises import check
from .parameters import lesson_settings
from .records import recorded_runs
from .runner import export_lessons, run_course

__all__ = ["check", "export_lessons", "lesson_settings", "recorded_runs", "run_course"]
