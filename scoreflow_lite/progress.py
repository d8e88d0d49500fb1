"""Progress with the time remaining: a bar for a person, a line a minute for a log."""

import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

IN_A_LOG = dict(delay=60, mininterval=60, maxinterval=60, bar_format="  {desc}: {n}/{total}, about {remaining} left\n")
CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def say(message: str) -> None:
    """Tell the user what is happening. Results go to standard output; so that lessons read well, this does too."""
    tqdm.write(printable(message))
    sys.stdout.flush()


def printable(text: str) -> str:
    """Control characters spelt out, so that a task or a reply cannot steer the terminal."""
    return CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


@contextmanager
def progress(label: str, total: int) -> Iterator[Callable[..., object]]:
    """Yields a function to call after each step, with any number of new ones. SCOREFLOW_PROGRESS=off silences it."""
    shared = dict(total=total, desc=label, disable=os.environ.get("SCOREFLOW_PROGRESS") == "off")
    if sys.stderr.isatty() or ("ipykernel" in sys.modules and "JPY_SESSION_NAME" in os.environ):
        from tqdm.auto import tqdm as bar_for_this_screen

        bar = bar_for_this_screen(leave=False, delay=1, **shared)
    else:  # a headless notebook's outputs are kept, so its lines go to the terminal that started it
        bar = tqdm(file=sys.__stderr__, position=0, **IN_A_LOG, **shared)

    def step(more: int = 0) -> None:
        bar.total += more
        bar.update()

    with bar:
        yield step
