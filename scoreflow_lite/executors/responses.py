"""Reading what an OpenAI-compatible server sends back. Servers leave out almost any field."""

import json
import re
from typing import Any

from .calls import Reply, Request

NO_COMPLETION = 599  # our own status, for a 200 that holds no chat completion
# Nearly every tokenizer spends a token or more on each of these pieces.
PIECES = re.compile(r"[^\w\n]?[^\W\d]+|\d{1,3}|[^\w\s]+")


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
    """A completion that holds no answer has an `error`, and is billed all the same."""
    body = json.loads(text)
    ending, message = body["choices"][0].get("finish_reason"), body["choices"][0].get("message") or {}
    content = message.get("content") or ""
    if not isinstance(content, str):
        content = "".join(part["text"] for part in content if part.get("type") == "text")
    prompt, reply = token_counts(body.get("usage") or {})
    if body.get("error") or ending in ("error", "abort", "insufficient_system_resource", "content_filter"):
        error = f"the reply did not finish: {message_in(text) if body.get('error') else ending}"
    elif content.strip() or ending == "length":
        return Reply(encodable(content), prompt, reply, cut=ending == "length")
    elif message.get("reasoning_content") or message.get("reasoning"):
        error = "the reply holds only reasoning. Check the reasoning parser, or turn thinking off with extra_body."
    else:
        error = message.get("refusal") or "the reply is empty."
    return Reply("", prompt or 0, reply or 0, error=str(error))


def token_counts(usage: dict[str, Any]) -> tuple[int | None, int | None]:
    """Some servers bill thinking, but count it only in the total."""
    names = ("prompt_tokens", "completion_tokens", "total_tokens")
    prompt, reply, total = (count if isinstance(count := usage.get(name), int) else None for name in names)
    return prompt, reply if prompt is None or total is None else max(reply or 0, total - prompt)


def may_be_cut_short(request: Request, read: int) -> bool:
    """Ollama drops what does not fit. Then it has read a round number of tokens, or fewer than the prompt has."""
    text = " ".join(" ".join(text for _, text in request.messages).split())
    is_round = read > 500 and any((read + 1) % size < 8 for size in (500, 512))
    return is_round or 0 < read < max(len(PIECES.findall(text)), len(text) // 8) - 200


def encodable(text: str) -> str:
    """JSON can carry half of a surrogate pair, which no request, file or database can."""
    return text.encode(errors="replace").decode()
