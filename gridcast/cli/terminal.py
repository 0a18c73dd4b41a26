"""Printing. A name from a site file or a header must not steer the user's terminal."""

import re
import sys
from collections.abc import Iterable
from pathlib import Path

CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def say(*lines: object, error: bool = False) -> None:
    """Print each line, with control characters spelt out."""
    text = CONTROL_CHARACTERS.sub(lambda found: ascii(found[0])[1:-1], "\n".join(map(str, lines)))
    print(text, file=sys.stderr if error else sys.stdout)


def say_written(path: Path, notes: Iterable[str]) -> None:
    say(*(f"Note: {note}" for note in notes), f"Wrote {path}")
