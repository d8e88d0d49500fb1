from .task import shared_labels, with_labels  # noqa: F401
