"""The errors that a user can act on. The command line prints them without a traceback."""


class ScoreFlowError(Exception):
    """Bad input or a bad set-up. The message names the cause."""


class RunStopped(ScoreFlowError):
    """An outage, a full disk or a spending cap ended the run. The same command resumes it."""
