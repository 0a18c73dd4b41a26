"""Keys that several links share."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field


def _is_a_host(given: str) -> str:
    # The value is not repeated in the message, since an address can hold a password.
    if not re.fullmatch(r"([\w-]{1,63}\.)*[\w-]{1,63}\.?|[0-9a-fA-F.]*(:[0-9a-fA-F.]*){2,7}", given.strip()):
        raise ValueError('give only a name or an IP address, as in "192.168.1.20". The port has its own key.')
    return given.strip()


def _is_a_scale(given: float) -> float:
    if not 1e-12 <= abs(given) <= 1e12:
        raise ValueError(f"{given:g} is no scale. For watts give 0.001, or -0.001 to reverse the sign too.")
    return given


Host = Annotated[str, Field(max_length=253), AfterValidator(_is_a_host)]
Port = Annotated[int, Field(ge=1, le=65535)]
Scale = Annotated[float, AfterValidator(_is_a_scale)]
