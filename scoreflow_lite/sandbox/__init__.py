"""Model-written programs run in a child process with limits. This stops accidents, not attackers."""

from .process import ProgramResult, Worker, run_program
