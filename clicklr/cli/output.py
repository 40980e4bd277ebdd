"""Printing of a command's result, as text or as one JSON document."""

import json
import sys
from collections.abc import Iterable
from dataclasses import asdict, is_dataclass
from typing import Any

lazy from pydantic_core import to_jsonable_python

from clicklr.cli.flags import translate_parameters


def _expand_named_tuples(value: Any) -> Any:
    """Replace each named tuple in `value` by a dict, because pydantic_core would serialize it as an array."""
    if is_dataclass(value) and not isinstance(value, type):
        value = asdict(value)
    elif hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {key: _expand_named_tuples(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_expand_named_tuples(item) for item in value]
    return value


def _escape_control_characters(text: str) -> str:
    """Escape unprintable characters, so that ids and file names cannot send terminal control sequences."""
    return "".join(char if char.isprintable() or char == "\n" else repr(char)[1:-1] for char in text)


def print_json(result: object) -> None:
    """Print `result` as JSON, with null for NaN and infinity."""
    document = to_jsonable_python(_expand_named_tuples(result), inf_nan_mode="null", fallback=str)
    # Unlike pydantic_core.to_json, json.dumps accepts the surrogates of a file name that is not UTF-8.
    print(translate_parameters(json.dumps(document, indent=2)))


def print_result(result: object, text: str, *, as_json: bool, warnings: Iterable[str] = ()) -> None:
    """Print `result` if `as_json`, or else `text` to stdout and `warnings` to stderr."""
    if as_json:
        print_json(result)
    else:
        print(_escape_control_characters(translate_parameters(text)))
        print_warnings(warnings)


def print_warnings(warnings: Iterable[str]) -> None:
    for warning in warnings:
        print_to_stderr(f"Warning: {warning}")


def print_to_stderr(text: str) -> None:
    print(_escape_control_characters(translate_parameters(text)), file=sys.stderr)
