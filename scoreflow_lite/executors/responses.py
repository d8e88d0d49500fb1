"""Reading what an OpenAI-compatible server sends back: a reply, or a refusal and what kind of refusal it is."""

import json
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any

from .calls import Reply, Request

REJECTED = re.compile(
    r"unsupported|not support|unexpected|unknown|unrecognized|not permitted|not allowed|not enabled|only", re.I
)
NO_SYSTEM = re.compile(r"\bsystem\b|developer instruction", re.I)
NO_QUOTA = re.compile(r"insufficient[_ ](quota|balance|credit)|credit balance|billing_hard_limit", re.I)
MODERATED = re.compile(r"moderation|flagged|content[_ ](policy|filter|management)", re.I)
TOO_LONG = re.compile(r"context[_ ](length|size|window)|max[-_]model[-_]len|prompt is too long|model length", re.I)
LIMIT_TOO_HIGH = re.compile(
    r"max_(completion_|new_|output_)?tokens.{0,80}(too large|at most|less than|<=|exceed|range|>)", re.I
)
LIMIT_REACHED = re.compile(r"(max_tokens|output limit).{0,40}was reached", re.I)
UNFINISHED = ("error", "abort", "insufficient_system_resource")
CHARACTERS_A_TOKEN = 4  # in ordinary English
UNREAD_TOKENS = 200  # a count may fall this far short of ours before we take the prompt for cut
FULL_CONTEXTS = {2**power - spare for power in range(11, 18) for spare in (0, 1)}


class EmptyReply(ValueError):
    """The server finished, and gave no text."""


class Refusal(Exception):
    """An error status, or an error inside a reply with the status 200."""

    def __init__(self, status: int, text: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(f"{status} {message_in(text)}")
        self.status, self.text, self.headers = status, text, headers or {}

    def says(self, pattern: re.Pattern[str]) -> bool:
        """Whether it blames the request in these words."""
        return self.status in (400, 403, 422) and bool(pattern.search(self.text))

    @property
    def is_too_long(self) -> bool:
        return self.status == 413 or self.says(TOO_LONG)

    @property
    def has_no_quota(self) -> bool:
        return self.status == 402 or bool(NO_QUOTA.search(self.text))

    @property
    def may_pass(self) -> bool:
        return (self.status in (408, 409, 429) or self.status >= 500) and not self.has_no_quota

    @property
    def rejected(self) -> set[str]:
        """The parts of the request that the server does not take."""
        if self.status not in (400, 422):
            return set()
        names = {name for name in ("max_tokens", "temperature", "seed") if re.search(rf"\b{name}\b", self.text)}
        no_system = (self.says(REJECTED) and self.says(NO_SYSTEM)) or "roles must alternate" in self.text
        return (names if self.says(REJECTED) else set()) | ({"system"} if no_system else set())

    @property
    def retry_after(self) -> float:
        """The seconds that the server asks us to wait, given as a number or as a date; 0 if it does not say."""
        value = self.headers.get("retry-after", "0")
        if re.fullmatch(r"\d+(\.\d+)?", value):
            return float(value)
        try:
            return parsedate_to_datetime(value).timestamp() - time.time()
        except ValueError:
            return 0.0


def message_in(text: str) -> str:
    try:
        body = json.loads(text)
        error = body.get("error") or body
        return str(error if isinstance(error, str) else error.get("message") or error.get("detail") or text)
    except (ValueError, AttributeError):
        return text


def read_reply(text: str, request: Request) -> Reply:
    """Servers leave out almost any field. ValueError means that this is no reply at all, and is worth a retry."""
    try:
        body = json.loads(text)
        if error := body.get("error"):
            code = str(error.get("code") or error.get("status")) if isinstance(error, dict) else ""
            raise Refusal(int(code) if re.fullmatch(r"[45]\d\d", code) else 500, text)
        choice = body["choices"][0]
        ending, message = choice.get("finish_reason"), choice.get("message") or {}
        content = message.get("content") or ""
        if not isinstance(content, str):
            content = "".join(part["text"] for part in content if part.get("type") == "text")
        prompt_tokens, reply_tokens = token_counts(body.get("usage") or {})
    except (ValueError, LookupError, TypeError, AttributeError):
        raise ValueError(f"its reply is not a chat completion: {text}") from None

    if ending in UNFINISHED:
        raise ValueError(f"it did not finish its reply: {text}")
    if prompt_tokens and was_cut_short(request, prompt_tokens):
        cause = f"the server read only {prompt_tokens:,} tokens of a longer prompt"
        return Reply("", prompt_tokens, reply_tokens, error=f"{cause}; give it more context (OLLAMA_CONTEXT_LENGTH)")
    if ending == "content_filter" or message.get("refusal"):
        return Reply("", prompt_tokens, reply_tokens, error="the server's moderation withheld a reply")
    if not content.strip() and ending != "length":
        if message.get("reasoning_content") or message.get("reasoning"):
            raise EmptyReply(
                "its reply holds only reasoning, which is never taken for an answer. "
                "Check that its reasoning parser suits the model, or turn thinking off with extra_body"
            )
        raise EmptyReply(f"its reply is empty: {text}")
    return Reply(encodable(content), prompt_tokens, reply_tokens, cut=ending == "length")


def cut_reply(request: Request) -> Reply:
    """For a refusal that says the limit was reached. It is billed but has no usage, so the prompt is estimated."""
    characters = sum(len(text) for _, text in request.messages)
    return Reply("", characters // CHARACTERS_A_TOKEN, request.max_tokens, cut=True)


def token_counts(usage: dict[str, Any]) -> tuple[int | None, int | None]:
    """Some servers bill thinking, but count it only in the total."""
    names = ("prompt_tokens", "completion_tokens", "total_tokens")
    prompt, reply, total = (count if isinstance(count := usage.get(name), int) else None for name in names)
    if prompt is not None and total is not None:
        reply = max(reply or 0, total - prompt)
    return prompt, reply


def was_cut_short(request: Request, tokens_read: int) -> bool:
    """Ollama drops what does not fit its context, and only its count of tokens shows that."""
    words = " ".join(text for _, text in request.messages).split()
    characters = len(" ".join(words))
    fewest, usual = max(len(words), characters / 10), characters / CHARACTERS_A_TOKEN
    return tokens_read + UNREAD_TOKENS < fewest or (tokens_read in FULL_CONTEXTS and tokens_read < usual)


def encodable(text: str) -> str:
    """JSON can carry half of a surrogate pair, which no request, file or database can."""
    return text.encode(errors="replace").decode()
