from .files import decode  # noqa: F401
