"""One request to an OpenAI-compatible server, through the openai client and its retries."""

import json
import re
import warnings
from typing import Any

import openai

from ..errors import ScoreFlowError
from .calls import Reply, Request
from .keys import Key

LONGEST_SILENCE = 1200.0  # seconds; a thinking model takes minutes, and a laptop serves one request at a time
FIRST_RETRIES = 2  # until the server has shown that it is there
BUSY = (429, 503, 529)
NO_COMPLETION = 599  # our own status, for a 200 that holds no chat completion
ADDRESS = re.compile(r"https?://([\w.-]+|\[[\da-fA-F:]+\])(:\d{1,5})?(/[^\s@?]*)?")
ON_THIS_MACHINE = re.compile(r"http://(localhost|127(\.\d+){3}|0\.0\.0\.0|\[::1\])(:|/|$)")
# What we can change in a request if a refusal names it. Gemma's templates call the system turn by other names.
ADAPTABLE = re.compile(r"\b(?:(max_completion_tokens|temperature|seed)|system|developer|roles)\b", re.I)


class Failure(Exception):
    """What the server said instead of a reply. The status is 0 if it said nothing."""

    def __init__(self, status: int, said: str) -> None:
        super().__init__(said)
        self.status = status


class Connection:
    def __init__(self, model: str, base_url: str, extra_body: dict[str, Any], key: Key) -> None:
        if not ADDRESS.fullmatch(base_url := base_url.strip().rstrip("/")):
            raise ScoreFlowError("base_url must look like http://localhost:8000/v1. A key belongs in OPENAI_API_KEY.")
        self.identity: dict[str, Any] = {"model": model, "base_url": base_url, "extra_body": extra_body}
        self.model, self.key, self.extra_body = model, key, json.loads(key.fill_in(json.dumps(extra_body)))
        self.is_there, self.adapted = False, frozenset[str]()
        hooks: Any = {"request": [key.guard], "response": [self.set_status]}
        try:
            http = openai.DefaultHttpxClient(trust_env=not ON_THIS_MACHINE.match(base_url), event_hooks=hooks)
        except (ImportError, OSError, ValueError) as error:
            raise ScoreFlowError(f"Check your proxy variables and SSL_CERT_FILE: {error}") from None
        timeout = openai.Timeout(LONGEST_SILENCE, connect=10)
        self.client = openai.OpenAI(base_url=base_url, api_key=key.read(), timeout=timeout, http_client=http)

    def set_status(self, response: Any) -> None:
        """The client decides by the status whether to retry."""
        response.status_code = status_of(response.status_code, response.read().decode(errors="replace"))
        self.is_there |= response.status_code in (200, *BUSY)

    def send(self, request: Request, seed: int, retries: int, changes: frozenset[str] = frozenset()) -> Reply:
        """A request that is refused is changed, and sent again. What the refusal named stays changed if that helps."""
        changes |= self.adapted
        client = self.client.with_options(max_retries=retries if self.is_there else FIRST_RETRIES)
        try:
            text = client.chat.completions.with_raw_response.create(**self.body(request, seed, changes)).text
        except openai.APIConnectionError as error:
            raise Failure(0, self.key.scrub(f"{error} {error.__cause__ or ''}")) from None
        except openai.APIStatusError as error:
            status, said = error.status_code, message_in(error.response.text)
            if status in (400, 422) and "output limit was reached" in said:  # OpenAI's cut reply: billed, with no usage
                return Reply("", sum(len(text) for _, text in request.messages) // 4, request.max_tokens, cut=True)
            # If it names nothing, the model's own limit on a reply may lie below ours.
            more = {name.lower() or "system" for name in ADAPTABLE.findall(said)} - changes or {"no limit"} - changes
            if status in (400, 413, 422) and more:
                return self.send(request, seed, retries, changes | more)
            raise Failure(status, self.key.scrub(said if status == NO_COMPLETION else f"{status} {said}")) from None
        new, self.adapted = changes - self.adapted, self.adapted | changes - {"no limit"}
        if "temperature" in new:
            warnings.warn(f"{self.model} rejects the temperature, so it runs at its own default.", stacklevel=1)
        return read_reply(text)

    def body(self, request: Request, seed: int, changes: frozenset[str]) -> dict[str, Any]:
        fields = {"temperature": request.temperature, "seed": seed % 2**31}
        fields = {name: value for name, value in fields.items() if name not in changes}
        if "no limit" not in changes:
            fields["max_completion_tokens" if "max_completion_tokens" in changes else "max_tokens"] = request.max_tokens
        turns = list(request.messages)
        if "system" in changes and turns[0][0] == "system":
            turns[:2] = [("user", "\n\n".join(text for _, text in turns[:2]))]
        messages = [{"role": role, "content": encodable(text)} for role, text in turns]
        return {"model": self.model, "messages": messages, "extra_body": fields | self.extra_body}


def status_of(status: int, text: str) -> int:
    """The status that a response should have had. Some servers send their errors with a 200."""
    if status == 200:
        try:
            read_reply(text)
        except (ValueError, LookupError, TypeError, AttributeError):
            code = re.search(r'"(?:code|status)": ?"?([45]\d\d)\b', text)
            status = int(code[1]) if code else NO_COMPLETION
    return 402 if status == 429 and "insufficient_quota" in text else status


def message_in(text: str) -> str:
    try:
        error = json.loads(text).get("error") or json.loads(text)
        return str(error if isinstance(error, str) else error.get("message") or error.get("detail") or text)
    except (ValueError, AttributeError):
        return text


def read_reply(text: str) -> Reply:
    """Servers leave out almost any field. A completion without an answer has an `error`, and is still billed."""
    body = json.loads(text)
    ending, message = body["choices"][0].get("finish_reason"), body["choices"][0].get("message") or {}
    content = message.get("content") or ""
    if not isinstance(content, str):
        content = "".join(part["text"] for part in content if part.get("type") == "text")
    usage = {name: count for name, count in (body.get("usage") or {}).items() if isinstance(count, int)}
    prompt, reply = usage.get("prompt_tokens"), usage.get("completion_tokens")
    if prompt is not None and "total_tokens" in usage:  # some servers bill thinking, but count it only in the total
        reply = max(reply or 0, usage["total_tokens"] - prompt)
    if body.get("error") or ending in ("error", "abort", "insufficient_system_resource", "content_filter"):
        error = f"the reply did not finish: {message_in(text) if body.get('error') else ending}"
    elif content.strip() or ending == "length":
        return Reply(encodable(content), prompt, reply, cut=ending == "length")
    elif message.get("reasoning_content") or message.get("reasoning"):
        error = "the reply holds only reasoning. Check the reasoning parser, or turn thinking off with extra_body."
    else:
        error = message.get("refusal") or "the reply is empty."
    return Reply("", prompt or 0, reply or 0, error=str(error))


def encodable(text: str) -> str:
    """JSON can carry half of a surrogate pair, which no request, file or database can."""
    return text.encode(errors="replace").decode()
