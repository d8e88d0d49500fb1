"""An OpenAI-compatible server as the executor. A failure of the server is retried or raised, never returned."""

import queue
import random
import threading
import time
import warnings
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import urlsplit

import openai
import tenacity

from ..errors import RunStopped, ScoreFlowError
from .calls import Reply, Request, without_system
from .keys import Key, filled_in
from .responses import LIMIT_REACHED, LIMIT_TOO_HIGH, MODERATED, EmptyReply, Refusal, cut_reply, encodable, read_reply

ATTEMPTS = 20  # about a minute of back-off; where 30% of requests fail, 3 calls in 10^11 run out
FIRST_WAIT, LONGEST_WAIT = 0.1, 4.0
MOST_WAITING = 300.0  # seconds for one call, when the server asks for them with Retry-After
MOST_SILENCE = 60.0  # seconds without any answer from the server
REPLY_TIMEOUT = 600.0  # a thinking model takes minutes, and a laptop's server works through its requests one by one

ADAPTATIONS = {"max_tokens": "max_completion_tokens", "temperature": None, "seed": None}  # None: leave it out


class ServerBackend:
    """`extra_body` is added to every request, with `secrets` in the place of their names. The key may be absent."""

    def __init__(
        self,
        model: str,
        base_url: str,
        *,
        concurrency: int = 8,
        extra_body: dict[str, Any] | None = None,
        key: Key | None = None,
        secrets: dict[str, str] | None = None,
    ) -> None:
        self.model, self.base_url, self.concurrency = model, checked_url(base_url), concurrency
        self.extra_body, self._key, self._secrets = dict(extra_body or {}), key or Key(), secrets or {}
        timeout = openai.Timeout(REPLY_TIMEOUT, connect=10)
        # The client's own retries would repeat an empty quota, and pass an aborted reply as a good one.
        self._client = openai.OpenAI(
            base_url=self.base_url, api_key=self._key.read() or "no-key", max_retries=0, timeout=timeout
        )
        self._rejected: frozenset[str] = frozenset()
        self._last_answer = 0.0
        self._lock = threading.Lock()

    @property
    def identity(self) -> dict[str, Any]:
        return {"model": self.model, "base_url": self.base_url, "extra_body": self.extra_body}

    def complete(self, requests: Sequence[Request], seeds: Sequence[int]) -> Iterator[tuple[int, Reply]]:
        """Yield (index, reply) as calls finish. A call is sent only while the caller keeps asking for replies.

        Between two replies, the caller may add to `requests` and `seeds`.
        """
        finished: queue.SimpleQueue[tuple[int, Reply | Exception | None]] = queue.SimpleQueue()
        stop, failures = threading.Event(), []
        sent = received = 0
        last_finished = time.monotonic()

        def work(index: int) -> None:
            try:
                finished.put((index, self._call(requests[index], seeds[index], stop)))
            except Exception as error:
                stop.set()
                finished.put((index, error))

        try:
            while received < (sent if stop.is_set() else len(requests)):
                while sent < min(received + self.concurrency, len(requests)) and not stop.is_set():
                    # A daemon, where a thread pool would hold up Ctrl-C until the server answers.
                    threading.Thread(target=work, args=(sent,), daemon=True).start()
                    sent += 1
                try:
                    index, outcome = finished.get(timeout=0.2)  # Windows cannot interrupt an endless wait
                except queue.Empty:
                    # A reply that trickles in never trips the client's timeout, which starts anew with every byte.
                    if time.monotonic() - last_finished > 2 * REPLY_TIMEOUT:
                        raise self._outage(f"no reply has finished in {2 * REPLY_TIMEOUT:.0f} s") from None
                    continue
                received += 1
                if isinstance(outcome, Reply):
                    yield index, outcome
                elif outcome:
                    failures.append(outcome)
                last_finished = time.monotonic()
        finally:
            stop.set()
        if failures:
            raise failures[0] from None

    def _call(self, request: Request, seed: int, stop: threading.Event) -> Reply | None:
        """One reply, through any passing failures; None if the batch stops first."""

        def attempt() -> Reply:
            nonlocal seed
            try:
                return self._send(request, seed)
            except EmptyReply:
                seed += 1  # or a server that keeps to the seed would give the same nothing for ever
                raise

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type((Refusal, openai.APIConnectionError, ValueError)),
            wait=pause_before_retry,
            sleep=stop.wait,  # type: ignore[arg-type]
            stop=lambda state: stop.is_set() or state.attempt_number >= ATTEMPTS or self._is_hopeless(state),
        )
        try:
            return retrying(attempt)
        except tenacity.RetryError as failure:
            error = failure.last_attempt.exception()
        if stop.is_set():
            return None
        asked = error.retry_after if isinstance(error, Refusal) else 0
        cause = self._scrub(f"{error} {getattr(error, '__cause__', None) or ''}")
        raise self._outage(cause + (f" (it asks for a pause of {asked:.0f} s)" if asked else ""))

    def _outage(self, cause: str) -> RunStopped:
        return RunStopped(
            f"The server at {self.base_url} is not answering: {cause}\nOnce it is, the same command resumes the run."
        )

    def _is_hopeless(self, state: Any) -> bool:
        """The server asks for too long a pause, or has answered no call at all for too long."""
        silent = isinstance(state.outcome.exception(), openai.APIConnectionError)
        silence = time.monotonic() - max(state.start_time, self._last_answer)
        return state.idle_for + state.upcoming_sleep > MOST_WAITING or (silent and silence > MOST_SILENCE)

    def _send(self, request: Request, seed: int, limited: bool = True) -> Reply:
        """Raises ScoreFlowError for what no retry can cure."""
        rejected = self._rejected
        try:
            return read_reply(self._post(request, seed, rejected, limited), request)
        except Refusal as refusal:
            said = self._scrub(str(refusal))
            if refusal.may_pass:
                raise
            if refusal.says(LIMIT_REACHED):
                return cut_reply(request)
            if limited and (refusal.is_too_long or refusal.says(LIMIT_TOO_HIGH)):
                return self._send(request, seed, limited=False)  # the model's own ceiling lies below ours
            if refusal.is_too_long:
                return Reply(
                    "", 0, 0, error=f"a prompt does not fit the context of {self.model}; the server said: {said}"
                )
            if refusal.says(MODERATED):
                return Reply("", 0, 0, error=f"the server's moderation refused a prompt: {said}")
            if names := refusal.rejected - rejected:
                self._adapt(names)
                return self._send(request, seed, limited)
            raise self._lasting_failure(refusal, said) from None

    def _post(self, request: Request, seed: int, rejected: frozenset[str], limited: bool) -> str:
        fields = {"temperature": request.temperature, "seed": seed % 2**31}
        fields |= {"max_tokens": request.max_tokens} if limited else {}
        named = {ADAPTATIONS[name] if name in rejected else name: value for name, value in fields.items()}
        extra = {name: value for name, value in named.items() if name} | filled_in(self.extra_body, self._secrets)
        turns = without_system(request.messages) if "system" in rejected else request.messages
        messages: Any = [{"role": role, "content": encodable(text)} for role, text in turns]
        try:
            response = self._client.chat.completions.with_raw_response.create(
                model=self.model, messages=messages, extra_body=extra
            )
        except openai.APIStatusError as error:
            self._last_answer = time.monotonic()
            raise Refusal(error.status_code, error.response.text, error.response.headers) from None
        self._last_answer = time.monotonic()
        if response.text.lstrip().startswith("<"):
            raise ScoreFlowError(f"{self.base_url} answers with a web page. An API's base_url usually ends in /v1.")
        return response.text

    def _adapt(self, names: set[str]) -> None:
        with self._lock:
            if "temperature" in names - self._rejected:
                warnings.warn(f"{self.model} rejects the temperature, so it runs at its own default.", stacklevel=1)
            self._rejected |= names

    def _lasting_failure(self, refusal: Refusal, said: str) -> ScoreFlowError:
        said = f"\nThe server at {self.base_url} said: {said}"
        if refusal.has_no_quota:
            return RunStopped(f"The account has no quota left. Once it has, the same command resumes the run.{said}")
        if refusal.status in (401, 403):
            return ScoreFlowError(f"The server refused the key. {self._key.advice(self.base_url)}{said}")
        hint = "Check the model's name, base_url (it usually ends in /v1) and any extra_body."
        return ScoreFlowError(f"The server refused a request for the model '{self.model}'. {hint}{said}")

    def _scrub(self, text: str) -> str:
        """Servers quote the key that they refuse. A placeholder of a letter or two is no secret."""
        for secret in (self._client.api_key, *self._secrets.values()):
            text = text.replace(secret, "[key]") if len(secret) > 3 else text
        return " ".join(text.split())[:600]


def checked_url(base_url: str) -> str:
    try:
        parts = urlsplit(base_url.strip())
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or "@" in parts.netloc or parts.query:
        raise ScoreFlowError("base_url must look like http://localhost:8000/v1. A key belongs in OPENAI_API_KEY.")
    return parts.geturl().rstrip("/")


def pause_before_retry(state: Any) -> float:
    error = state.outcome.exception()
    asked = error.retry_after if isinstance(error, Refusal) else 0.0
    return max(
        asked, tenacity.wait_exponential(FIRST_WAIT, LONGEST_WAIT)(state) * random.SystemRandom().uniform(0.5, 1)
    )
