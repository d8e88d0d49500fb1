"""A run folder: its identity, writing it, resuming it, opening it and exporting it."""

from .folder import Run, open_run
