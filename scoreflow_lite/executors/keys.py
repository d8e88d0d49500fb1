"""Secrets come from the environment, and go only to a server that this user chose them for."""

import os
import re
from dataclasses import dataclass
from typing import Any

from ..errors import ScoreFlowError
from ..settings import Settings

VARIABLE = re.compile(r"\$([A-Z_][A-Z0-9_]*)")


@dataclass(frozen=True)
class Key:
    """The variable that holds a server's key. Without one, no key is sent."""

    variable: str = "OPENAI_API_KEY"
    flag: str = "--base-url"  # what names the server

    def read(self) -> str:
        key = os.environ.get(self.variable, "").strip()
        if not (key.isascii() and key.isprintable()):
            raise ScoreFlowError(f"{self.variable} holds characters that no key has. Copy it again.")
        return key

    def advice(self, address: str) -> str:
        if self.variable:
            return f"Check {self.variable}."
        return f"None was sent, since the address came from a stored run. If you trust it, add {self.flag} {address}"


def key_for(settings: Settings, role: str = "") -> Key:
    """The executor's key, or with the role "optimizer_" the optimizer's. A run folder may be anyone's."""
    name = f"{role}base_url"
    flag = "--" + name.replace("_", "-")
    if name in settings.stored:
        return Key("", flag)
    same_server = getattr(settings, name) == settings.base_url and "base_url" not in settings.stored
    has_its_own = role and (os.environ.get("OPTIMIZER_API_KEY") or not same_server)
    return Key("OPTIMIZER_API_KEY" if has_its_own else "OPENAI_API_KEY", flag)


def secrets_for(settings: Settings, role: str = "") -> dict[str, str]:
    """The value of each "$NAME" in extra_body."""
    name = f"{role}extra_body"
    variables = re.findall(rf'"{VARIABLE.pattern}"', getattr(settings, name) or "")
    if variables and {name, f"{role}base_url"} & set(settings.stored):
        raise ScoreFlowError(
            f"A stored run would send ${variables[0]} to {getattr(settings, f'{role}base_url')}. "
            f"If you want that, give {role}base_url and {name} yourself."
        )
    if missing := [variable for variable in variables if not os.environ.get(variable)]:
        raise ScoreFlowError(f"{name} names ${missing[0]}, and that environment variable is not set.")
    return {f"${variable}": os.environ[variable] for variable in variables}


def filled_in(value: Any, secrets: dict[str, str]) -> Any:
    if isinstance(value, dict):
        return {name: filled_in(inner, secrets) for name, inner in value.items()}
    if isinstance(value, list):
        return [filled_in(inner, secrets) for inner in value]
    return secrets.get(value, value)
