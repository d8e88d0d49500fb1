"""Secrets come from the environment, and go only to a server that this user chose them for."""

import json
import os
import re
from dataclasses import dataclass
from typing import Any

from ..errors import ScoreFlowError
from ..settings import Settings

VARIABLE = re.compile(r'"\$([A-Z_][A-Z0-9_]*)"')
PLAIN_HEADERS = {"host", "content-type", "content-length", "authorization", "x-stainless-raw-response"}


@dataclass(frozen=True)
class Key:
    """The variable that holds a server's key, if it gets one, and those that its extra_body names."""

    variable: str = "OPENAI_API_KEY"
    flag: str = "--base-url"  # what names the server
    others: tuple[str, ...] = ()

    def read(self) -> str:
        key = os.environ.get(self.variable, "").strip()
        if not (key.isascii() and key.isprintable()):
            raise ScoreFlowError(f"{self.variable} holds characters that no key has. Copy it again.")
        return key or "no-key"

    def guard(self, request: Any) -> None:
        """The openai client adds headers from its own variables. They belong with OPENAI_API_KEY."""
        if self.variable != "OPENAI_API_KEY":
            for name in set(request.headers) - PLAIN_HEADERS:
                del request.headers[name]
            if "authorization" in request.headers:  # a redirect to another host has none
                request.headers["authorization"] = f"Bearer {self.read()}"

    def fill_in(self, extra_body: str) -> str:
        return VARIABLE.sub(lambda at: json.dumps(os.environ[at[1]]) if at[1] in self.others else at[0], extra_body)

    def scrub(self, text: str) -> str:
        """Servers quote the key that they refuse. A placeholder of a letter or two is no secret."""
        for secret in (os.environ.get(name, "").strip() for name in (self.variable, *self.others)):
            text = text.replace(secret, "[key]") if len(secret) > 3 else text
        return " ".join(text.split())[:600]

    def advice(self, address: str) -> str:
        unsent = f"None was sent, since the address came from a stored run: add {self.flag} {address} if you trust it."
        return f"It wants a key. {f'Check {self.variable}.' if self.variable else unsent}"


def key_for(settings: Settings, role: str = "") -> Key:
    """The executor's key, or with the role "optimizer_" the optimizer's. A run folder may be anyone's."""
    url, body = f"{role}base_url", f"{role}extra_body"
    others = tuple(VARIABLE.findall(getattr(settings, body) or ""))
    if others and {url, body} & set(settings.stored):
        raise ScoreFlowError(
            f"A stored run would send ${others[0]} to {getattr(settings, url)}. To allow that, give {url} and {body}."
        )
    if missing := [variable for variable in others if not os.environ.get(variable)]:
        raise ScoreFlowError(f"{body} names ${missing[0]}, and that environment variable is not set.")
    same_server = getattr(settings, url) == settings.base_url and "base_url" not in settings.stored
    has_its_own = role and (os.environ.get("OPTIMIZER_API_KEY") or not same_server)
    variable = "" if url in settings.stored else "OPTIMIZER_API_KEY" if has_its_own else "OPENAI_API_KEY"
    return Key(variable, "--" + url.replace("_", "-"), others)
