"""The `[forecast]` table of the site file."""

from datetime import date, datetime
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ModelWrapValidatorHandler,
    PositiveInt,
    ValidationInfo,
    field_serializer,
    model_validator,
)

from gridcast_core.names import column_name
from gridcast_core.settings import AnyCase, OneOrMore, Settings, SitePath, word


def _weekday(typed: Any) -> Any:
    return typed.strip().lower()[:3] if isinstance(typed, str) else typed


def _numbers(typed: Any) -> Any:
    """Take "0.05,0.5" and an array like a list."""
    return typed.split(",") if isinstance(typed, str) else getattr(typed, "tolist", lambda: typed)()


def _in_rising_order(levels: tuple[float, ...]) -> tuple[float, ...]:
    if not 0 < len(levels) < 1000 or not all(0.001 <= level <= 0.999 for level in levels):
        raise ValueError("give levels from 0.001 to 0.999, such as 0.05 for the 5% quantile.")
    return tuple(sorted({round(level, 6) for level in levels}))


Levels = Annotated[tuple[float, ...], OneOrMore, BeforeValidator(_numbers), AfterValidator(_in_rising_order)]
NetworkName = Literal[
    "rbagcn", "rbagcn_no_edges", "dtcn", "hedam", "rnn", "lstm", "gru", "ann", "ga_dnn", "abmo_ann"
]
MemberName = Literal[
    "rbagcn_adapted", "rbagcn_pretrained", NetworkName, "lightgbm", "qrnn", "seasonal_naive", "persistence"
]
ModelName = Literal["blend", "blend_chronos2", "chronos2", MemberName]
Weekday = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]

NETWORKS: tuple[str, ...] = get_args(NetworkName)
MODELS: tuple[str, ...] = get_args(ModelName)
NAIVE_MODELS = ("seasonal_naive", "persistence")
WEEKDAYS: tuple[str, ...] = get_args(Weekday)


class Closure(Settings):
    """Days on which the site is shut, past or planned. A bare date is a closure of one day."""

    start: date
    """The first day."""
    end: date
    """The last day, included. By default the first."""

    @model_validator(mode="before")
    @classmethod
    def _one_day(cls, given: Any) -> Any:
        table = {word(key): day for key, day in given.items()} if isinstance(given, dict) else None
        return {"end": table.get("start"), **table} if table is not None else {"start": given, "end": given}

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.end < self.start:
            raise ValueError(f"end ({self.end}) is before start ({self.start}). Swap them.")
        return self


class CalendarEvent(Settings):
    """One occurrence of something that moves the load. Its effect is learnt from earlier ones."""

    name: str = Field(min_length=1)
    """Occurrences with the same name share one input."""
    start: datetime
    """The local time at which it starts."""
    end: datetime
    """The local time at which it is over."""

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.end.replace(tzinfo=None) <= self.start.replace(tzinfo=None):
            raise ValueError(f"end ({self.end}) is not after start ({self.start}). Give both with a time.")
        return self


class NetworkSettings(Settings):
    """A network's shape and training."""

    units: Annotated[tuple[Annotated[PositiveInt, Field(le=1024)], ...] | None, OneOrMore] = Field(
        None, min_length=1, max_length=8
    )
    """The width of each layer. Each network has its own default."""
    activation: Annotated[Literal["relu", "tanh", "leaky_relu", "elu", "sigmoid"] | None, AnyCase] = None
    """Each network has its own default."""
    dropout: float = Field(0, ge=0, lt=1)
    """The share of hidden units dropped in training."""
    input_dropout: float = Field(0.2, ge=0, lt=1)
    """The share of input channels hidden from each training sample."""
    kernel: int = Field(3, ge=2, le=16)
    """DTCN's kernel length."""
    blocks: int | None = Field(None, ge=1, le=12)
    """DTCN's residual blocks. By default enough to see the window, or a day."""
    edge_threshold: float = Field(0.3, ge=0, le=1)
    """RBAGCN joins two nodes whose correlation reaches this."""

    loss: Annotated[Literal["pinball", "mse", "mae"], AnyCase] = "pinball"
    """The loss of the central forecast. The band always learns by pinball loss."""
    optimizer: Annotated[Literal["adamw", "adam", "adamax", "sgd"], AnyCase] = "adamw"
    """The gradient method."""
    learning_rate: float = Field(0.007, gt=0, le=1)
    """The highest rate of the schedule."""
    schedule: Annotated[Literal["one_cycle", "constant"], AnyCase] = "one_cycle"
    """How the rate changes over the epochs."""
    weight_decay: float = Field(0.05, ge=0)
    """Decoupled for `adamw`. For the others it is an L2 penalty of a five-hundredth of this."""
    batch_size: int = Field(24, ge=1, le=4096)
    """Issue times in one gradient step."""
    epochs: int = Field(8, ge=1, le=10_000)
    """The most epochs."""
    epoch_batches: int = Field(32, ge=1)
    """An epoch ends after this many batches, or after as many samples as there are."""
    patience: int = Field(5, ge=1)
    """Training stops after this many epochs without a better validation loss."""
    ggo: bool = False
    """Let Greylag Goose Optimization adjust RBAGCN's weights, alpha and rate during training."""
    device: Annotated[str, AnyCase] = "cpu"
    """Where networks train: `cpu`, `cuda`, `cuda:1` or `mps`. Forecasts run on the CPU."""

    def given(self) -> dict[str, Any]:
        """Return the settings that were set, and not left to their defaults."""
        return {name: getattr(self, name) for name in sorted(self.model_fields_set)}


class ModelSettings(NetworkSettings):
    """How one target is modelled."""

    model: Annotated[ModelName, AnyCase] = "blend"
    """`blend`, `blend_chronos2`, `chronos2`, `rbagcn_pretrained`, `rbagcn_adapted`, a network that is
    trained on the site, `lightgbm`, `qrnn` or a naive one."""
    members: Annotated[tuple[Annotated[MemberName, AnyCase], ...] | None, OneOrMore] = Field(
        None, min_length=1, max_length=32
    )
    """What a blend chooses from. By default `rbagcn_adapted` for a load, and `ann` and `lightgbm` for
    generation. A setting that only site-trained models read brings in `rbagcn`, `ann` and `lightgbm`."""
    weights: SitePath | None = None
    """A file from `gridcast pretrain`, for the pretrained network. By default the shipped weights."""
    seed: int = Field(0, ge=0, lt=2**31)
    """The same data and seed give the same model."""
    horizon_hours: float = Field(48, gt=0, le=48)
    """The longest lead time that is trained."""
    history_days: int = Field(730, ge=14)
    """How much of the latest history is trained on."""
    validation_days: int = Field(42, ge=2)
    """The latest days, at most a fifth of all, that decide stopping, blend weights and bands."""

    inputs: Annotated[Literal["profile", "window"], AnyCase] = "profile"
    """`profile` feeds departures from the usual day. `window` feeds raw readings, as the papers do."""
    window_hours: float | None = Field(None, ge=0, le=336)
    """Past hours that a network steps through. By default 24 for `window` inputs or HEDAM, else none."""
    patch_minutes: int | None = Field(None, ge=1, le=60)
    """Finer steps are grouped to this. By default 60, or the data's step for horizons up to 6 hours."""
    features: Annotated[tuple[Annotated[str, AfterValidator(column_name)], ...] | None, OneOrMore] = Field(
        None, min_length=1
    )
    """The graph's nodes, by the names that `train` prints. By default all."""
    select: Annotated[str | None, AnyCase] = None
    """An optimizer, such as `pdo` or `ihow`, that selects features before training."""
    max_sensors: int = Field(2, ge=0, le=64)
    """How many past-only columns become nodes: those that tell most about the next day."""
    frif: bool = False
    """Add the latest readings, denoised by FRIF, as a node."""
    impute: bool = False
    """Fill gaps in the target's inputs by predictive mean matching. Filled values are never scored."""
    trend_target: bool = False
    """Forecast the MSTL trend instead of the readings. For studies; a plan refuses it."""

    trees: int = Field(130, ge=1, le=10_000)
    """LightGBM's most trees for each quantile."""
    networks: dict[Annotated[NetworkName, AnyCase], NetworkSettings] = Field(default_factory=dict)
    """Settings for one network alone, as `[forecast.networks.rbagcn]`. They replace those above."""

    @field_serializer("networks")
    def _only_what_was_set(self, networks: dict[str, NetworkSettings]) -> dict[str, dict[str, Any]]:
        return {name: table.given() for name, table in networks.items()}

    def for_member(self, model: str, seed: int) -> Self:
        """Return the settings of one model in a blend, with that network's own table applied."""
        own = next((table.given() for name, table in self.networks.items() if name == model), {})
        return self.model_copy(update={**own, "model": model, "seed": seed, "networks": {}})


class ForecastSettings(ModelSettings):
    """Model settings for every target, the site's own calendar, and where models are kept."""

    folder: SitePath = Field(Path("models"), validate_default=True)
    """Where trained models are saved."""
    stale_days: float = Field(14, gt=0)
    """A saved model is retrained once its data ends this long before the issue time."""
    quantiles: Levels = (0.1, 0.5, 0.9)
    """The quantiles to forecast. Commands also write q10, q50 and q90, on which plans and reports rest."""
    days_off: Annotated[tuple[Annotated[Weekday, BeforeValidator(_weekday)], ...] | None, OneOrMore] = None
    """The weekdays on which the site rests. By default the country's weekend."""
    closures: Annotated[tuple[Closure, ...], OneOrMore] = ()
    """Days that count as days off, beside weekends and public holidays."""
    events: tuple[CalendarEvent, ...] = ()
    """Known happenings, past and planned."""
    targets: dict[str, ModelSettings] = Field(default_factory=dict)
    """Settings for one column alone, as `[forecast.targets.load_kw]`. They replace those above."""

    @model_validator(mode="wrap")
    @classmethod
    def _in_a_users_words(
        cls, given: Any, validate: ModelWrapValidatorHandler[Self], info: ValidationInfo
    ) -> Self:
        """Give a call from Python the errors that a site file gets."""
        if info.context is None and isinstance(given, dict):
            cls.parse(given, "ForecastSettings")
        return validate(given)

    def for_target(self, target: str) -> Self:
        """Return these settings with the target's own table applied."""
        own = {column_name(name): table for name, table in self.targets.items()}.get(column_name(target))
        changes = own.given() if own else {}
        networks = {**self.networks, **changes.get("networks", {})}
        return self.model_copy(update={**changes, "networks": networks, "targets": {}})

    def changed(self, source: str = "the forecast settings", **changes: Any) -> Self:
        """Return a validated copy with other values. `source` names them in an error."""
        kept = {name: getattr(self, name) for name in type(self).model_fields}
        return self.parse({**kept, **changes}, source)
