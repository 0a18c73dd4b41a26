"""The guarded writer: a command's outputs never replace a file that it or a site reads."""

from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatch
from os.path import expanduser
from pathlib import Path
from typing import Any

from gridcast_core.errors import UserError
from gridcast_core.files import read_toml, write_files


def write_outputs(folder: Path | str, files: Mapping[str, str | bytes], inputs: Iterable[Path] = ()) -> None:
    """Write the files, unless one would change an input, or a file that a site file names.

    Site files are sought among the inputs, in `folder`, above it, and in the working directory.
    An input's name may hold a `*`.
    """
    folder = Path(folder)
    readers = dict.fromkeys(inputs, "this command")
    nearby = [path for near in (folder, folder.resolve().parent, Path()) for path in near.glob("*.toml")]
    for site_file in [*(path for path in readers if path.suffix == ".toml"), *nearby]:
        readers |= dict.fromkeys(_named_files(site_file), str(site_file))
    for name, content in files.items():
        target = folder / name
        reader = next((reader for path, reader in readers.items() if _matches(target, path)), None)
        if reader and not _holds(target, content):
            raise UserError(
                f"{target} is an input of {reader}, so nothing was written. Give another folder with --out."
            )
    write_files(folder, files)


def _named_files(site_file: Path) -> list[Path]:
    """Take every text in a site file for a path, so that no key can be overlooked."""
    try:
        content = read_toml(site_file)
    except UserError:
        return []
    is_site = "timezone" in map(str.lower, content)
    return [site_file.parent / expanduser(text) for text in _texts(content) if is_site]  # noqa: PTH111


def _texts(content: Any) -> Iterator[str]:
    if isinstance(content, str):
        yield content
    elif isinstance(content, dict | list):
        for item in content.values() if isinstance(content, dict) else content:
            yield from _texts(item)


def _matches(target: Path, path: Path) -> bool:
    try:
        if "*" in path.name:
            return target.parent.resolve() == path.parent.resolve() and fnmatch(target.name, path.name)
        return target.samefile(path)
    except (OSError, ValueError):  # one of them does not exist, or is no path
        return False


def _holds(target: Path, content: str | bytes) -> bool:
    return target.is_file() and target.read_bytes() == (
        content.encode() if isinstance(content, str) else content
    )
