"""Where a site is."""

from dataclasses import dataclass
from numbers import Real

from gridcast_core.errors import UserError


@dataclass(frozen=True)
class Place:
    """Where a site is. `country` is an ISO 3166 code, with a region if wanted, as `DE-HE`."""

    country: str | None = None
    latitude: float | None = None
    longitude: float | None = None

    def __post_init__(self) -> None:
        degrees = ((self.latitude, 90), (self.longitude, 180))
        if not isinstance(self.country, str | None) or not all(
            angle is None or (isinstance(angle, Real) and abs(angle) <= most) for angle, most in degrees
        ):
            raise UserError(f"{self} is no place. Write it as Place('DE', latitude=52.5, longitude=13.4).")
