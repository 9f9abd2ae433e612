"""Fails if a file names a model that its vendor's SDK does not list, or lists with a shutdown date.

The arguments are the files. OpenAI's and Anthropic's SDKs give shutdown dates. Google's gives none.
"""

import inspect
import re
import sys
import typing
from pathlib import Path
from typing import Any

from anthropic import types as anthropic_types
from anthropic._data import DEPRECATED_MODELS
from google.genai._gaos.types.interactions import model as gemini_model
from openai.types.shared import chat_model

MODEL_NAME = re.compile(r"\b(?:gpt|claude|gemini)-[a-z0-9]+(?:[.-][a-z0-9]+)*")


def literals(kind: Any) -> set[str]:
    """The strings of a `Literal`, or of the ones in a union."""
    if isinstance(kind, str):
        return {kind}
    return {name for part in typing.get_args(kind) for name in literals(part)}


def openai_notices() -> dict[str, str]:
    """The SDK has them only in a docstring, as items of the form `- "model", "model": Notice. See ...`."""
    source = " ".join(inspect.getsource(chat_model).split())
    items = re.findall(r'- ((?:"[^"]+"(?:, )?)+): (.+?\.)(?: |$)', source)
    notices = {name: notice for names, notice in items for name in re.findall(r'"([^"]+)"', names)}
    if "shutdown date" not in notices.get("gpt-5-mini", ""):
        sys.exit("the OpenAI SDK no longer gives its shutdown dates in the form that this script reads")
    return notices


def faults(paths: list[str]) -> list[str]:
    listed = literals(chat_model.ChatModel) | literals(anthropic_types.Model) | literals(gemini_model.Model)
    notices = openai_notices() | {name: f"Shutdown date: {date}." for name, date in DEPRECATED_MODELS.items()}
    named = [(path, name) for path in paths for name in sorted(set(MODEL_NAME.findall(Path(path).read_text())))]
    if not named:
        return ["the files name no model"]
    return [
        f"{path}: {name}: {notices.get(name, 'The SDK does not list it.')}"
        for path, name in named
        if name in notices or name not in listed
    ]


if __name__ == "__main__":
    sys.exit("\n".join(faults(sys.argv[1:])) or 0)
