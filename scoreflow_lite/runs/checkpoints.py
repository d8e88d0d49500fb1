"""To be deleted: adapter_path is in runs.folder."""

from .folder import adapter_path

__all__ = ["adapter_path"]
