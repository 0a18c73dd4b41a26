"""The C project of an export: the sources that ship in this package, and the model as an array."""

from pathlib import Path
from textwrap import fill

import numpy as np

from gridcast_mcu.blob import checksum
from gridcast_mcu.model import LARGEST

SOURCES = Path(__file__).parent / "firmware"


def firmware_files(blob: bytes, workspace_bytes: int | None = None) -> dict[str, str]:
    """Return the files of a project with this model built in. By default any other model fits its RAM too."""
    files = {
        path.relative_to(SOURCES).as_posix(): path.read_text(encoding="utf-8")
        for path in sorted(SOURCES.rglob("*"))
        if path.is_file()
    }
    words = min(workspace_bytes or LARGEST.ram_bytes, LARGEST.ram_bytes) // 4
    files["src/builtin.c"] = f"""\
/* Written by `gridcast node export`: the model with checksum {checksum(blob)}. */
#include "builtin.h"

gc_word gc_workspace[{words}];
const size_t gc_workspace_length = {words};

const size_t gc_builtin_model_bytes = {len(blob)};
const uint32_t gc_builtin_model[] = {c_initialiser(blob, word_bytes=4)};
"""
    return files


def c_initialiser(content: bytes, word_bytes: int) -> str:
    """Format bytes as the braces of a C array of little-endian words."""
    words = ", ".join(f"0x{word:0{2 * word_bytes}x}" for word in np.frombuffer(content, f"<u{word_bytes}"))
    return "{\n" + fill(words, 100, initial_indent="    ", subsequent_indent="    ") + "\n}"
