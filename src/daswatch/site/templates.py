"""Filling a webhook's address and body from a message. Whatever a value holds, it stays one piece of text."""

from __future__ import annotations

import html
import json
import re
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import quote

FIELD = re.compile(r"\{(\w+)\}")
JSON_STRING_OR_FIELD = re.compile(r'"(?:[^"\\]|\\.)*"|\{(\w+)\}')
FIELDS = (
    *("id", "revision", "class", "site", "fibre", "zone", "severity", "state", "change", "changed", "start", "end"),
    *("position_m", "end_position_m", "kp", "end_kp", "offset_m", "score", "detail", "by", "note", "sentence"),
    "token",
    *("latitude", "longitude", "end_latitude", "end_longitude"),
)


def check_fields(template: str) -> None:
    if strange := [name for name in FIELD.findall(template) if name not in FIELDS]:
        raise ValueError(f"has no field {{{strange[0]}}}; the fields are {', '.join(FIELDS)}")


def content_type_of(template: str) -> str:
    """For a body whose output names none."""
    text = FIELD.sub("0", template).strip()
    if text.startswith(("{", "[")):
        return "application/json"
    if text.startswith("<"):
        return "application/xml"
    if re.fullmatch(r"[\w.-]+=\S*", text):
        return "application/x-www-form-urlencoded"
    return "text/plain; charset=utf-8"


def fill_address(template: str, values: Mapping[str, Any]) -> str:
    return _fill(template, values, _for_an_address)


def fill_body(template: str, values: Mapping[str, Any], content_type: str) -> str:
    kind = content_type.lower()
    if "json" in kind:
        return JSON_STRING_OR_FIELD.sub(lambda match: _as_json(match, values), template)
    if "xml" in kind or "html" in kind:
        return _fill(template, values, lambda text: html.escape(_on_one_line(text)))
    return _fill(template, values, _for_an_address if "urlencoded" in kind else _on_one_line)


def _fill(template: str, values: Mapping[str, Any], escape: Callable[[str], str]) -> str:
    """A value that is not known is left empty."""
    return FIELD.sub(lambda match: "" if (value := values.get(match[1])) is None else escape(str(value)), template)


def _as_json(match: re.Match[str], values: Mapping[str, Any]) -> str:
    """Inside quotes a field is part of the text. Outside them it is a whole value, which may be null."""
    if match[1]:
        return json.dumps(values.get(match[1]))
    return _fill(match[0], values, lambda text: json.dumps(text)[1:-1])


def _for_an_address(text: str) -> str:
    """Dots alone would be read as a step up the path."""
    return quote(text, safe="") if text.strip(".") else "%2E" * len(text)


def _on_one_line(text: str) -> str:
    return "".join(char if char.isprintable() else " " for char in text)
