"""Model-written programs run in a child process with limits. This stops accidents, not attackers."""

from .process import ProgramResult, run_program
from .worker import Worker

__all__ = ["ProgramResult", "Worker", "run_program"]
