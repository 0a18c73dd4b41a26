"""Write the site-file, command and API references from the code: python docs/reference/generate.py"""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, get_args, get_origin

import tomli_w
from pydantic.fields import FieldInfo
from typer.main import get_command

import gridcast
from gridcast.cli.app import app
from gridcast_core.settings import Settings

HEADER = "<!-- Written by generate.py from the code's docstrings. -->"
SITE_INTRO = """\
A TOML file. Only `timezone` and what a command uses are needed. Paths are relative to the file. Keys match
in any letter case, and an unknown key is an error. A heading in double brackets may be repeated.
[Data files](../data-files.md), [tariffs](../tariffs.md), [devices](../assets.md),
[ageing](../ageing.md) and [forecasting](../forecasting.md) explain the tables with examples."""
COMMANDS_INTRO = """\
A command exits with 0 when it has written its files. A mistake in the input, or a day that cannot be
planned, exits with 2 and a message, and leaves earlier files as they were."""
API_INTRO = """\
Everything here is an attribute of `gridcast`. A function that matches a command returns a result with
DataFrames and a `save(folder)` method, and raises `UserError` where the command would exit with 2.
[The programmer's guide](../guides/programmer.md) has examples."""


def pages() -> dict[str, str]:
    parts = {
        "site-file.md": ["# The site file", SITE_INTRO, *tables(gridcast.Site, "", "Top level", {})],
        "commands.md": ["# Commands", COMMANDS_INTRO, *commands(get_command(app), "gridcast")],
        "api.md": ["# Python API", API_INTRO, *api()],
    }
    return {name: "\n\n".join([HEADER, *blocks]) + "\n" for name, blocks in parts.items()}


def tables(model: type[Settings], path: str, heading: str, seen: dict[type, str]) -> Iterator[str]:
    """Yield a table of the model's keys, and then those of the tables within it."""
    seen[model] = heading
    docs, rows, inner = field_docs(model), [], []
    base = next((base for base in seen if base is not model and issubclass(model, base)), None)
    for name, field in model.model_fields.items():
        if base and name in base.model_fields:
            continue
        child, key = inner_model(field.annotation), f"{path}.{name}".lstrip(".")
        meaning = docs.get(name, "")
        if child:
            repeated, named = (get_origin(field.annotation) is kind for kind in (tuple, dict))
            key += ".NAME" * named
            title = f"`[[{key}]]`" if repeated else f"`[{key}]`"
            earlier = next((text for known, text in seen.items() if issubclass(known, child)), None)
            meaning += f" Its keys are those of {earlier}." if earlier else f" See {title}."
            if not earlier:
                seen[child] = title
                inner.append((child, key, title))
        rows.append([f"`{name}`", default_of(field), meaning])
    yield f"## {heading}"
    if path and model.__doc__:
        yield one_line(model.__doc__)
    yield table(["Key", "Default", "Meaning"], rows)
    for child, key, title in inner:
        yield from tables(child, key, title, seen)


def inner_model(annotation: Any) -> type[Settings] | None:
    if inspect.isclass(annotation) and issubclass(annotation, Settings):
        return annotation
    return next(filter(None, map(inner_model, get_args(annotation))), None)


def field_docs(model: type) -> dict[str, str]:
    """Return the docstring under each field, inherited ones included."""
    docs = {}
    for owner in reversed(model.__mro__):
        if owner.__module__.startswith("gridcast"):
            body = ast.parse(textwrap.dedent(inspect.getsource(owner))).body[0].body
            for field, text in pairwise(body):
                if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr):
                    docs[field.target.id] = one_line(text.value.value)
    return docs


def default_of(field: FieldInfo) -> str:
    if field.is_required():
        return "needed"
    value = field.default
    if isinstance(value, bool | int | float | str | Path) or (
        isinstance(value, tuple) and 0 < len(value) < 7
    ):
        text = tomli_w.dumps({"v": str(value) if isinstance(value, Path) else value})
        return f"`{one_line(text).removeprefix('v = ').replace('[ ', '[').replace(', ]', ']')}`"
    return ""


def commands(command: Any, name: str) -> Iterator[str]:
    if hasattr(command, "commands"):
        for word, inner in command.commands.items():
            yield from commands(inner, f"{name} {word}")
        return
    rows, usage = [], name
    for parameter in command.params:
        is_option = parameter.param_type_name == "option"
        spelt = " / ".join([*parameter.opts, *parameter.secondary_opts])
        if not is_option:
            spelt = parameter.metavar or spelt.upper()
            usage += f" {spelt}"
        default = parameter.show_default if isinstance(parameter.show_default, str) else parameter.default
        default = "needed" if parameter.required else "" if default is None else str(default)
        rows.append([f"`{spelt}`", default, parameter.help or ""])
    yield f"## `{usage}`"
    yield one_line(command.help)
    if rows:
        yield table(["Argument", "Default", "Meaning"], rows)


def api() -> Iterator[str]:
    for name in sorted(gridcast.__all__, key=lambda name: (name[0].isupper(), name)):
        thing = getattr(gridcast, name)
        yield f"## `{name}`"
        if inspect.isfunction(thing):
            yield f"```text\n{signature(thing)}\n```"
        if thing.__doc__ and not thing.__doc__.startswith(f"{name}("):
            yield inspect.cleandoc(thing.__doc__)
        result = thing if inspect.isclass(thing) else thing.__annotations__.get("return")
        is_elsewhere = result is not thing and getattr(result, "__name__", "") in gridcast.__all__
        if inspect.isclass(result) and not is_elsewhere and (rows := members(result)):
            yield table([f"`{result.__name__}`", "Meaning"], rows)


def signature(function: Any) -> str:
    source = inspect.getsource(function)
    return "\n".join(source.splitlines()[: ast.parse(source).body[0].body[0].lineno - 1]).removesuffix(":")


def members(result: type) -> list[list[str]]:
    if not result.__module__.startswith("gridcast") or issubclass(
        result, gridcast.Site | gridcast.ForecastSettings
    ):
        return []
    rows = [[f"`{name}`", text] for name, text in field_docs(result).items()]
    for name, member in vars(result).items():
        is_method = inspect.isroutine(getattr(result, name, None)) and not hasattr(member, "attrname")
        if (
            not name.startswith(("_", "model_"))
            and (is_method or hasattr(member, "__get__"))
            and member.__doc__
        ):
            rows.append([f"`{name}{'()' * is_method}`", one_line(member.__doc__.split("\n\n")[0])])
    return rows


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(
        "| " + " | ".join(cell.strip().replace("|", "\\|") for cell in line) + " |" for line in lines
    )


def one_line(text: str) -> str:
    return re.sub(r"\s+", " ", text).strip()


if __name__ == "__main__":
    for file_name, page in pages().items():
        Path(__file__).with_name(file_name).write_text(page, encoding="utf-8")
