"""A server as the executor, and the one rule for what its failures mean.

A call that fails is sent again alone, between two small probes. If the probes are answered, the fault is the call's,
and only its workflow fails. If they are not, or the server is only busy, the run stops and nothing is scored.
"""

import queue
import re
import threading
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any

from ..errors import RunStopped, ScoreFlowError
from .calls import Attempt, Reply, Request
from .connection import BUSY, LONGEST_SILENCE, Connection, Failure
from .keys import Key
from .responses import may_be_cut_short

RETRIES, PATIENT_RETRIES = 5, 12  # with the client's pauses, about 14 seconds and a minute
DRAWS = 3  # of a reply that holds no answer
FIRST_LIMIT = 2048  # providers count the tokens that we allow against rate limits and credit
PROBE = (("user", "Say OK."),)
ADDRESS = re.compile(r"https?://([\w.-]+|\[[\da-fA-F:]+\])(:\d{1,5})?(/[^\s@?]*)?")
Steps = Generator[None, None, Reply]


class Call:
    """The requests that one call takes. It pauses after each billed one, so that the meter sees them all."""

    def __init__(self, server: "ServerBackend", request: Request, seed: int) -> None:
        self.server, self.seed, self.alone = server, seed, False
        self.billed: Reply | None = None
        self.steps = self.answer(request)

    def answer(self, request: Request) -> Steps:
        try:
            return (yield from self.ask(request, RETRIES))
        except Failure as failure:
            if failure.status in (401, 402):
                raise
            self.alone, retries = True, PATIENT_RETRIES if failure.status in BUSY else RETRIES
        yield
        probe = replace(request, messages=PROBE, max_tokens=min(request.max_tokens, FIRST_LIMIT))
        yield from self.ask(probe, PATIENT_RETRIES)
        try:
            return (yield from self.ask(request, retries))
        except Failure as failure:
            if failure.status in (401, 402, *BUSY):
                raise
            yield from self.ask(probe, PATIENT_RETRIES)
            return Reply("", 0, 0, error=f"the server fails on this call alone: {failure}")

    def ask(self, request: Request, retries: int) -> Steps:
        limit = min(request.max_tokens, self.server.first_limit)
        for _ in range(DRAWS):
            reply = yield from self.send(replace(request, max_tokens=limit), retries)
            if reply.cut and limit < request.max_tokens:
                reply = yield from self.send(request, retries)
            if not reply.error:
                break
            self.seed += 1  # or a server that keeps to the seed would give the same nothing again
        else:
            raise Failure(200, self.server.connection.key.scrub(reply.error))
        if not reply.cut:  # so a model that thinks at length is not paid twice for every reply
            self.server.first_limit = max(self.server.first_limit, 2 * (reply.reply_tokens or len(reply.text) // 4))
        if may_be_cut_short(request, read := reply.prompt_tokens or 0):  # it was, if a longer one counts the same
            *earlier, (role, text) = request.messages
            longer = replace(request, messages=(*earlier, (role, text + " x" * 32)), max_tokens=min(limit, 16))
            if (yield from self.send(longer, retries)).prompt_tokens == read:
                cause = f"the server read only {read:,} tokens of a longer prompt. Raise its OLLAMA_CONTEXT_LENGTH."
                return Reply("", 0, 0, error=cause)
        return reply

    def send(self, request: Request, retries: int) -> Steps:
        if self.billed:
            yield
        self.billed = self.server.connection.send(request, self.seed, retries)
        return self.billed


class ServerBackend:
    """`extra_body` is added to every request. Threads that share it also share `concurrency`."""

    def __init__(self, model: str, base_url: str, concurrency: int, extra_body: dict[str, Any], key: Key) -> None:
        if not ADDRESS.fullmatch(base_url := base_url.strip().rstrip("/")):
            raise ScoreFlowError("base_url must look like http://localhost:8000/v1. A key belongs in OPENAI_API_KEY.")
        self.identity = {"model": model, "base_url": base_url, "extra_body": extra_body}
        self.connection, self.base_url = Connection(model, base_url, extra_body, key), base_url
        self.concurrency = self.most_in_flight = concurrency  # the exchange hands it no more at once
        self.slots, self.queue_for_slots = threading.Semaphore(concurrency), threading.Lock()
        self.first_limit = FIRST_LIMIT
        self.paused: dict[Request, Call] = {}

    def complete(self, requests: Sequence[Request], seeds: Sequence[int]) -> Iterator[tuple[int, Attempt]]:
        """Between two attempts, the caller may add to `requests` and `seeds`. Before it raises, those in flight end."""
        finished: queue.SimpleQueue[tuple[int, Attempt]] = queue.SimpleQueue()
        failures: list[Exception] = []
        sent = received = 0

        def work(index: int) -> None:
            finished.put((index, self.attempt(requests[index], seeds[index], failures)))

        while received < (sent if failures else len(requests)):
            while sent < len(requests) and not failures:
                # A daemon, where a thread pool would hold up Ctrl-C until the server answers.
                threading.Thread(target=work, args=(sent,), daemon=True).start()
                sent += 1
            deadline = time.monotonic() + LONGEST_SILENCE  # a reply that trickles in never trips the client's timeout
            while time.monotonic() < deadline:
                with suppress(queue.Empty):
                    outcome = finished.get(timeout=0.2)  # Windows cannot interrupt a long wait
                    break
            else:
                raise self.stopped(Failure(429, f"no reply has finished in {LONGEST_SILENCE:.0f} s"))
            received += 1
            yield outcome
        if failures:
            raise failures[0] from None

    def attempt(self, request: Request, seed: int, failures: list[Exception]) -> Attempt:
        """Take a call one step further, unless another has stopped the run. One that goes alone holds every slot."""
        call = self.paused.pop(request, None) or Call(self, request, seed)
        call.billed = None
        with ExitStack() as held:
            with self.queue_for_slots:
                for _ in range(self.concurrency if call.alone else 1):
                    held.enter_context(self.slots)
            try:
                if not failures:
                    next(call.steps)
                    self.paused[request] = call
            except StopIteration as done:
                return Attempt(call.billed, done.value)
            except Exception as error:
                failures.append(self.stopped(error) if isinstance(error, Failure) else error)
        return Attempt(call.billed, None)

    def stopped(self, failure: Failure) -> RunStopped:
        advice = "Check that it runs, base_url (it usually ends in /v1), the model's name, extra_body and any proxy."
        if failure.status in (401, 403):
            advice = self.connection.key.advice(self.base_url)
        elif failure.status == 402:
            advice = "The account has no quota left, or too little for reply_tokens."
        elif failure.status in BUSY:
            advice = "Wait, or lower concurrency or reply_tokens."
        return RunStopped(
            f"The server at {self.base_url} gives no reply from '{self.connection.model}': {failure}\n"
            f"{advice} Then the same command goes on."
        )
