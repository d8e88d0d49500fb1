"""Moved to `sources`."""

from .sources import as_workflow, is_own  # noqa: F401
