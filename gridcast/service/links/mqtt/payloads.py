"""From a message's bytes to JSON or to a number."""

import json
from collections.abc import Sequence
from typing import Any

from gridcast_core.errors import UserError

LARGEST_BYTES = 65_536
SWITCHES = {"on": 1.0, "true": 1.0, "off": 0.0, "false": 0.0}
NO_VALUE = ("", "none", "null", "nan", "unknown", "unavailable")


def content_of(payload: bytes) -> Any:
    """Return the JSON in a payload, or else its text."""
    if len(payload) > LARGEST_BYTES:
        raise UserError(f"The message is over {LARGEST_BYTES:,} bytes.")
    try:
        return json.loads(payload)
    except (ValueError, RecursionError):
        return payload.decode(errors="replace")


def field_of(content: Any, keys: Sequence[str]) -> Any:
    """Follow keys and list positions into JSON, or raise a `LookupError`."""
    for key in keys:
        content = dict(enumerate(content)) if isinstance(content, list) else content
        if not isinstance(content, dict):
            raise LookupError(key)
        content = content[key if key in content or not key.isdecimal() else int(key)]
    return content


def number_of(content: Any) -> float | None:
    """Return None where the sender says that it has no value."""
    if isinstance(content, dict | list):
        raise UserError("The message holds several values. Name one with `field`.")
    text = str(content).strip().lower()
    if text in NO_VALUE:
        return None
    try:
        return SWITCHES[text] if text in SWITCHES else float(text)
    except ValueError:
        raise UserError("The message is not a plain number, with a decimal point and no unit.") from None
