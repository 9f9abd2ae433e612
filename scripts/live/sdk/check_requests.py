"""Checks request bodies against the request types of the official SDKs. An unknown key is a fault.

Each line of standard input is {"kind": ..., "body": ...}. Each line of the output lists that body's faults.
"""

import collections.abc
import functools
import json
import sys
import types
import typing
import warnings
from typing import Any

import pydantic
from anthropic.types import message_create_params
from google.genai import types as gemini
from openai.types import embedding_create_params
from openai.types.chat import completion_create_params
from openai.types.responses import response_create_params
from typing_extensions import get_type_hints, is_typeddict

Json = dict[str, Any]

# For each kind, the types of a request without and with streaming.
TYPED_DICTS: dict[str, tuple[Any, Any]] = {
    "openai-compatible": (
        completion_create_params.CompletionCreateParamsNonStreaming,
        completion_create_params.CompletionCreateParamsStreaming,
    ),
    "openai": (
        response_create_params.ResponseCreateParamsNonStreaming,
        response_create_params.ResponseCreateParamsStreaming,
    ),
    "anthropic": (
        message_create_params.MessageCreateParamsNonStreaming,
        message_create_params.MessageCreateParamsStreaming,
    ),
    "openai-embed": (embedding_create_params.EmbeddingCreateParams, None),
}
SCALARS: dict[Any, tuple[type, ...]] = {
    str: (str,),
    bool: (bool,),
    int: (int,),
    float: (int, float),
    types.NoneType: (types.NoneType,),
}


@functools.cache
def fields_of(kind: Any) -> dict[str, tuple[Any, bool]]:
    """Each field's type, and whether it is required. `__required_keys__` is wrong under postponed annotations."""
    marked = get_type_hints(kind, include_extras=True)
    required = {name for name, hint in marked.items() if getattr(hint, "__origin__", None) is typing.Required}
    return {name: (hint, name in required) for name, hint in get_type_hints(kind).items()}


def object_faults(value: Json, kind: Any, path: str) -> list[str]:
    fields = fields_of(kind)
    found = [f"{path}: {name} is missing" for name, (_, required) in fields.items() if required and name not in value]
    for name, field in value.items():
        found += faults(field, fields[name][0], f"{path}.{name}") if name in fields else [f"{path}: unknown key {name}"]
    return found


def faults(value: Any, kind: Any, path: str) -> list[str]:
    """Why `value` is not of the type `kind`. Pydantic would check lazily or not at all inside an `Iterable`."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if kind in (object, Any):
        return []
    if origin in (typing.Union, types.UnionType):
        # The alternative that was meant has the right tag and the fewest faults.
        tried = [faults(value, alternative, path) for alternative in arguments]
        return min(
            tried, key=lambda found: (bool(found), any(f.startswith(f"{path}.type:") for f in found), len(found))
        )
    if origin is typing.Literal and value in arguments or type(value) in SCALARS.get(kind, ()):
        return []
    if isinstance(value, dict) and is_typeddict(kind):
        return object_faults(value, kind, path)
    if isinstance(value, dict) and origin in (dict, collections.abc.Mapping):
        return [fault for name, field in value.items() for fault in faults(field, arguments[1], f"{path}.{name}")]
    if isinstance(value, list) and origin in (list, collections.abc.Iterable, collections.abc.Sequence):
        return [fault for at, item in enumerate(value) for fault in faults(item, arguments[0], f"{path}[{at}]")]
    # Counted as many, so that it never passes for the nearest alternative.
    return [f"{path}: {json.dumps(value)[:60]} is not a {str(kind)[:80]}"] * 20


class Envelope(pydantic.BaseModel):
    """Google's SDK has types for the fields of a request, and builds the request around them in code."""

    model_config = pydantic.ConfigDict(extra="forbid")


class GenerateContent(Envelope):
    contents: list[gemini.Content]
    systemInstruction: gemini.Content | None = None
    tools: list[gemini.Tool] | None = None
    toolConfig: gemini.ToolConfig | None = None
    generationConfig: gemini.GenerationConfig | None = None
    continuationToken: str | None = None


class EmbedContent(gemini.EmbedContentConfig):
    model: str
    content: gemini.Content


class BatchEmbedContents(Envelope):
    requests: list[EmbedContent]


def check(kind: str, body: Json) -> list[str]:
    if kind in TYPED_DICTS:
        return sorted(set(faults(body, TYPED_DICTS[kind][bool(body.get("stream"))], "body")))
    model = BatchEmbedContents if kind == "google-embed" else GenerateContent
    # The SDK only warns of a value that an enumeration lacks.
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            model.model_validate_json(json.dumps(body))
        except pydantic.ValidationError as error:
            return [f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors()]
    return [str(warning.message) for warning in caught]


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(check(**json.loads(line))))
