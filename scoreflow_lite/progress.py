"""Progress with the time remaining: a bar for a person, a few plain lines for a log."""

import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

SECONDS_BETWEEN_LINES = 60
CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def say(message: str) -> None:
    """Tell the user what is happening. Results go to standard output; so that lessons read well, this does too."""
    tqdm.write(printable(message))
    sys.stdout.flush()


def printable(text: str) -> str:
    """Control characters spelt out, so that a task or a reply cannot steer the terminal."""
    return CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def in_notebook() -> bool:
    return "ipykernel" in sys.modules


@contextmanager
def progress(label: str, total: int) -> Iterator[Callable[..., object]]:
    """Yields a function to call after each step, with any number of new ones. SCOREFLOW_PROGRESS=off silences it."""
    if os.environ.get("SCOREFLOW_PROGRESS") == "off":
        yield lambda more=0: None
    elif sys.stderr.isatty() or (in_notebook() and "JPY_SESSION_NAME" in os.environ):
        from tqdm.auto import tqdm as bar_for_this_screen

        with bar_for_this_screen(total=total, desc=label, leave=False, delay=1) as bar:

            def move_bar(more: int = 0) -> None:
                bar.total += more
                bar.update()

            yield move_bar
    else:
        started = last_line = time.monotonic()
        done = 0

        def step(more: int = 0) -> None:
            nonlocal done, total, last_line
            done, total, now = done + 1, total + more, time.monotonic()
            if now - last_line > SECONDS_BETWEEN_LINES and done < total:
                last_line, left = now, (now - started) * (total - done) / done
                # A headless notebook's outputs are kept, so its lines go to the terminal that started it.
                stream = sys.__stderr__ if in_notebook() else sys.stderr
                print(f"  {label}: {done}/{total}, about {tqdm.format_interval(left)} left", file=stream, flush=True)

        yield step
