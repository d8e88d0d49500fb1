"""A server as the executor, and the one rule for what its failures mean.

A call that fails is sent again alone, between two small probes. If the probes are answered, the fault is the call's,
and only its workflow fails. If they are not, or the server is only busy, the run stops and nothing is scored.
"""

import queue
import re
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace

from ..errors import RunStopped
from .calls import Reply, Request
from .connection import BUSY, LONGEST_SILENCE, Connection, Failure
from .meter import Meter, Prices

RETRIES, PATIENT_RETRIES = 5, 12  # with the client's pauses, about 14 seconds and a minute
DRAWS = 3  # of a reply that holds no answer
FIRST_LIMIT = 2048  # providers count the tokens that we allow against rate limits and credit
PIECES = re.compile(r"[^\w\n]?[^\W\d]+|\d{1,3}|[^\w\s]+")  # nearly every tokenizer spends a token or more on each


class ServerBackend:
    """One call can take several requests, so it meters each of them itself. Threads share its `concurrency`."""

    def __init__(self, connection: Connection, concurrency: int, meter: Meter, prices: Prices) -> None:
        self.connection, self.concurrency, self.meter, self.prices = connection, concurrency, meter, prices
        self.identity, self.first_limit = connection.identity, FIRST_LIMIT
        self.slots, self.queue_for_slots = threading.Semaphore(concurrency), threading.Lock()

    def complete(self, requests: Sequence[Request], seeds: Sequence[int]) -> Iterator[tuple[int, Reply]]:
        """Between two replies, the caller may add to `requests` and `seeds`. Before it raises, those in flight end."""
        finished: queue.SimpleQueue[tuple[int, Reply | None]] = queue.SimpleQueue()
        failures: list[Exception] = []
        sent = received = 0

        def work(index: int) -> None:
            try:
                finished.put((index, self.answer(requests[index], seeds[index], failures)))
            except Exception:  # it is in `failures`
                finished.put((index, None))

        while received < (sent if failures else len(requests)):
            while sent < len(requests) and not failures:
                # A daemon, where a thread pool would hold up Ctrl-C until the server answers.
                threading.Thread(target=work, args=(sent,), daemon=True).start()
                sent += 1
            deadline = time.monotonic() + LONGEST_SILENCE  # a reply that trickles in never trips the client's timeout
            while time.monotonic() < deadline:
                with suppress(queue.Empty):
                    index, reply = finished.get(timeout=0.2)  # Windows cannot interrupt a long wait
                    break
            else:
                raise self.stopped(Failure(429, f"no reply has finished in {LONGEST_SILENCE:.0f} s"))
            received += 1
            if reply:
                yield index, reply
        if failures:
            raise self.stopped(failures[0]) if isinstance(failures[0], Failure) else failures[0]

    def answer(self, request: Request, seed: int, failures: list[Exception]) -> Reply:
        with self.holding(1, failures):
            try:
                return self.ask(request, seed, RETRIES)
            except Failure as failure:
                if (status := failure.status) in (401, 402):
                    raise
        probe = replace(request, messages=(("user", "Say OK."),), max_tokens=min(request.max_tokens, FIRST_LIMIT))
        with self.holding(self.concurrency, failures):
            self.ask(probe, seed, PATIENT_RETRIES)
            try:
                return self.ask(request, seed + DRAWS * (status == 200), PATIENT_RETRIES if status in BUSY else RETRIES)
            except Failure as failure:
                if failure.status in (401, 402, *BUSY):
                    raise
                self.ask(probe, seed, PATIENT_RETRIES)
                return Reply("", 0, 0, error=f"the server fails on this call alone: {failure}")

    @contextmanager
    def holding(self, slots: int, failures: list[Exception]) -> Iterator[None]:
        """A call that holds every slot is alone. An error in this block stops all calls that have not yet begun."""
        with ExitStack() as held:
            with self.queue_for_slots:
                for _ in range(slots):
                    held.enter_context(self.slots)
            if failures:
                raise failures[0]
            try:
                yield
            except Exception as error:
                failures.append(error)
                raise

    def ask(self, request: Request, seed: int, retries: int) -> Reply:
        limit = min(request.max_tokens, self.first_limit)
        for draw in range(seed, seed + DRAWS):  # a server that keeps to the seed would give the same nothing again
            reply = self.send(replace(request, max_tokens=limit), draw, retries)
            if reply.cut and limit < request.max_tokens:
                reply = self.send(request, draw, retries)
            if not reply.error:
                break
        else:
            raise Failure(200, self.connection.key.scrub(reply.error))
        if not reply.cut:  # so a model that thinks at length is not paid twice for every reply
            self.first_limit = max(self.first_limit, 2 * (reply.reply_tokens or len(reply.text) // 4))
        if may_be_cut_short(request, read := reply.prompt_tokens or 0):  # it was, if a longer one counts the same
            *earlier, (role, text) = request.messages
            longer = replace(request, messages=(*earlier, (role, text + " x" * 32)), max_tokens=min(limit, 16))
            if self.send(longer, seed, retries).prompt_tokens == read:
                cause = f"the server read only {read:,} tokens of a longer prompt. Raise its OLLAMA_CONTEXT_LENGTH."
                return Reply("", 0, 0, error=cause)
        return reply

    def send(self, request: Request, seed: int, retries: int) -> Reply:
        reply = None
        self.meter.reserve(request, self.prices, wait=True)
        try:
            return (reply := self.connection.send(request, seed, retries))
        finally:
            self.meter.settle(request, reply, self.prices)

    def stopped(self, failure: Failure) -> RunStopped:
        advice = "Check that it runs, base_url (it usually ends in /v1), the model's name, extra_body and any proxy."
        if failure.status in (401, 403):
            advice = self.connection.key.advice(self.identity["base_url"])
        elif failure.status == 402:
            advice = "The account has no quota left, or too little for reply_tokens."
        elif failure.status in BUSY:
            advice = "Wait, or lower concurrency or reply_tokens."
        return RunStopped(
            f"The server at {self.identity['base_url']} gives no reply from '{self.identity['model']}': {failure}\n"
            f"{advice} Then the same command goes on."
        )


def may_be_cut_short(request: Request, read: int) -> bool:
    """Ollama drops what does not fit. Then it has read a round number of tokens, or fewer than the prompt has."""
    text = " ".join(" ".join(text for _, text in request.messages).split())
    is_round = read > 500 and any((read + 1) % size < 8 for size in (500, 512))
    return is_round or 0 < read < max(len(PIECES.findall(text)), len(text) // 8) - 200
