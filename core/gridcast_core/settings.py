"""The base of every table in a site file or state file, and its errors in a user's words."""

from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    ValidationInfo,
    model_validator,
)
from pydantic_core import ErrorDetails

from gridcast_core.errors import UserError


def word(typed: Any) -> Any:
    """Spell a key or a choice as gridcast does: "LFP-Naumann" becomes lfp_naumann."""
    return typed.strip().lower().replace("-", "_").replace(" ", "_") if isinstance(typed, str) else typed


def listed(given: Any) -> Any:
    """Take a single value as a list of one."""
    return given if isinstance(given, list | tuple | None) else [given]


def _beside_source(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path())
    return folder / path.expanduser()


SitePath = Annotated[Path, AfterValidator(_beside_source)]
"""A path that is relative to the file that names it."""
AnyCase = BeforeValidator(word)
OneOrMore = BeforeValidator(listed)


class Settings(BaseModel):
    """Frozen, finite and closed: a misspelt limit must not vanish.

    Validators raise `ValueError` with a sentence that gives the values and the way out.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _match_keys(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        known = [field.alias or name for name, field in cls.model_fields.items()]
        matched: dict[str, Any] = {}
        for typed, value in given.items():
            key = word(str(typed))
            if key in matched:
                raise ValueError(f"'{key}' is given twice. Keep one.")
            if key not in known:
                close = get_close_matches(key, known, n=1)
                advice = f"Did you mean '{close[0]}'?" if close else f"The keys are: {', '.join(known)}."
                raise ValueError(f"unknown key '{typed}'. {advice}")
            matched[key] = value
        return matched

    @classmethod
    def parse(cls, content: Any, source: Path | str) -> Self:
        """Validate what was read from `source`, a file or a few words that say where it came from."""
        folder = source.absolute().parent if isinstance(source, Path) else Path()
        try:
            return cls.model_validate(content, context={"folder": folder})
        except ValidationError as error:
            problems = dict.fromkeys(f"{source}: {describe(problem)}" for problem in error.errors())
            raise UserError("\n".join(problems)) from None


def describe(problem: ErrorDetails) -> str:
    parts = [f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in problem["loc"]]
    field = "".join(parts).lstrip(".")
    if problem["type"] == "missing":
        return f"{field} is missing. Add it."
    if problem["type"] == "value_error":
        sentence = problem["msg"].removeprefix("Value error, ")
        return f"{field}: {sentence}" if field else sentence
    if problem["type"] in ("tuple_type", "list_type") and isinstance(problem["input"], Mapping):
        return f"{field} can be given several times, so its heading takes double brackets: [[{field}]]."
    return f"{field} is {problem['input']!r}. {problem['msg'].replace('Input should', 'It should')}."
