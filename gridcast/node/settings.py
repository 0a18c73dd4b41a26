"""What a node's network looks like, how it is trained, and what it may cost."""

from typing import Annotated, Any, Self

from pydantic import Field, field_validator

from gridcast_core.errors import UserError
from gridcast_core.settings import Settings
from gridcast_mcu.blob import blob_bytes
from gridcast_mcu.model import MAX_HORIZON, MAX_LAGS, MAX_LAYERS, MAX_UNITS, WEEKEND, Cell, Scaling, Shape

MIN_UNITS = 12
KB = 1024


class NodeSettings(Settings):
    """The options of `gridcast node export`."""

    cell: Cell = "gru"
    """gru, rnn or lstm."""
    units: tuple[Annotated[int, Field(ge=MIN_UNITS, le=MAX_UNITS)], ...] = (32,)
    """The width of each layer."""
    lags: int = Field(12, ge=1, le=MAX_LAGS)
    """How many readings a forecast is made from."""
    horizon: int = Field(4, ge=1, le=MAX_HORIZON)
    """How many steps ahead are forecast."""
    scaling: Scaling = "recent"
    """recent follows the latest readings. fixed is min-max scaling, with no upper quantile."""
    time_of_day: bool = False
    """With fixed scaling, feed the time too, which the node then needs. Recent scaling uses it when told."""
    days_off: tuple[Annotated[int, Field(ge=0, le=6)], ...] = WEEKEND
    """The weekdays that have a usual day of their own. Monday is 0. An export takes the site's."""
    pretrained: bool = True
    """Start from the shipped weights, if the network is theirs: a GRU 32 with recent scaling."""
    max_gap: int = Field(3, ge=0, le=MAX_LAGS)
    """How many missing readings in a row the last good one may stand in for."""
    learning_rate: float = Field(0.01, gt=0, le=1)
    """Adam's rate at the start. It falls to zero along a cosine."""
    dropout: float = Field(0.0, ge=0, lt=1)
    """The share of each layer's outputs that is dropped in training."""
    epochs: int = Field(60, ge=1, le=10_000)
    """An epoch is one pass over the training windows, or over 4,096 drawn from them if there are more."""
    patience: int = Field(20, ge=1)
    """Stop after this many epochs with no gain on the validation period."""
    seed: int = Field(0, ge=0, lt=2**63)
    """The same seed gives the same model."""
    flash_kb: float | None = Field(None, gt=0)
    """The most that the integer model's blob may take."""
    ram_kb: float | None = Field(None, gt=0)
    """The most that a forecast's workspace may take."""

    @field_validator("cell", "scaling", mode="before")
    @classmethod
    def _any_case(cls, word: Any) -> Any:
        return word.strip().lower() if isinstance(word, str) else word

    @field_validator("units", mode="before")
    @classmethod
    def _one_for_each_layer(cls, units: Any) -> Any:
        widths = str(units).replace(",", " ").split() if isinstance(units, str | int) else units
        if isinstance(widths, list | tuple):
            whole = all(str(width).isdecimal() for width in widths)
            if not (whole and 1 <= len(widths) <= MAX_LAYERS):
                raise ValueError(
                    f"'{units}' is not 1 to {MAX_LAYERS} widths. Give one for each layer, as 24,24."
                )
        return widths

    @property
    def shape(self) -> Shape:
        needs_time = self.time_of_day and self.scaling == "fixed"
        return Shape(self.cell, self.units, self.lags, self.horizon, needs_time, self.scaling)

    @property
    def ram_bytes(self) -> int | None:
        return None if self.ram_kb is None else int(self.ram_kb * KB)

    def changed(self, **changes: Any) -> Self:
        """Return a validated copy with other values."""
        return self.parse(self.model_dump() | changes, "node export")

    def fits(self, shape: Shape) -> bool:
        """Say whether a shape is within the budget."""
        needs = (blob_bytes(shape), self.flash_kb), (shape.ram_bytes, self.ram_kb)
        return all(limit is None or need <= limit * KB for need, limit in needs)

    def require_fit(self, shape: Shape, way_out: str) -> None:
        if not self.fits(shape):
            raise UserError(
                f"A {shape} takes {blob_bytes(shape) / KB:.2f} KB of flash and {shape.ram_bytes / KB:.2f} KB "
                f"of RAM, which is over the budget. {way_out}"
            )
