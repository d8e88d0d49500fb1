"""From a reply to a grade, by rule. No model is ever asked."""

from .answers import find_answer
from .code import run_tests
from .verdict import final_answer, grade
