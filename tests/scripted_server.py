"""An OpenAI-compatible server on loopback, whose replies and failures a test scripts.

with ScriptedServer(lambda messages: messages[-1]["content"].upper(), failure_rate=0.3) as server:
    evaluate("io", executor="scripted", base_url=server.url)
"""

import json
import random
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest.mock import patch


@dataclass(frozen=True)
class Response:
    """An exact answer. A body that is not text is sent as JSON, and status 0 drops the connection."""

    status: int
    body: object = ""
    headers: dict[str, str] = field(default_factory=dict)
    pause: float = 0.0  # seconds after each byte of the body


def refusal(status: int, message: str, **fields: str) -> Response:
    return Response(status, {"error": {"message": message, **fields}})


DROPPED = Response(0)
FAILURES = (refusal(429, "Rate limit reached."), refusal(500, "Something broke."), DROPPED)


class ScriptedServer(ThreadingHTTPServer):
    """Answers with `reply(messages)`, a text or a Response, apart from a seeded share of requests that fail.

    `intercept(body)` sees each whole request first, and may return a Response. All three can change while it runs.
    Meanwhile the openai client hardly pauses between its retries.
    """

    request_queue_size = 128

    def __init__(
        self,
        reply: Callable[[list[dict[str, str]]], str | Response],
        failure_rate: float = 0.0,
        *,
        intercept: Callable[[dict], Response | None] = lambda body: None,
        seed: int = 0,
    ) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.reply, self.failure_rate, self.intercept = reply, failure_rate, intercept
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests: list[dict] = []
        self.authorizations: set[str | None] = set()
        self.headers: set[str] = set()  # the values of all that it was sent
        self.statuses: Counter[int] = Counter()
        self._random, self._lock = random.Random(seed), threading.Lock()

    def __enter__(self) -> "ScriptedServer":
        self._haste = patch("openai._base_client.MAX_RETRY_DELAY", 0.001)
        self._haste.start()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._haste.stop()
        self.shutdown()
        self.server_close()

    def answer(self, body: dict) -> Response:
        with self._lock:
            self.requests.append(body)
            failure = self._random.choice(FAILURES) if self._random.random() < self.failure_rate else None
        response = failure or self.intercept(body) or self.reply(body["messages"])
        if isinstance(response, str):
            words = sum(len(message["content"].split()) for message in body["messages"])
            usage = {"prompt_tokens": words, "completion_tokens": len(response.split())}
            choice = {"index": 0, "message": {"role": "assistant", "content": response}, "finish_reason": "stop"}
            response = Response(200, {"choices": [choice], "usage": usage})
        with self._lock:
            self.statuses[response.status] += 1
        return response


class Handler(BaseHTTPRequestHandler):
    server: ScriptedServer

    def do_POST(self) -> None:
        self.server.authorizations.add(self.headers["Authorization"])
        self.server.headers.update(self.headers.values())
        response = self.server.answer(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        if not response.status:
            return
        content = (response.body if isinstance(response.body, str) else json.dumps(response.body)).encode()
        headers = {"Content-Type": "application/json", "Content-Length": str(len(content))} | response.headers
        with suppress(ConnectionError):  # a client that was interrupted has hung up
            self.send_response(response.status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            for piece in [bytes([byte]) for byte in content] if response.pause else [content]:
                self.wfile.write(piece)
                time.sleep(response.pause)

    def log_message(self, *_: object) -> None:
        pass
