"""The site file's `[[service.modbus]]` and `[[service.sunspec]]` tables."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, field_validator, model_validator

from gridcast.link_settings.fields import Host, Port, Scale
from gridcast_core.settings import AnyCase, Settings, word
from gridcast_scheduler.order import Mode

WORDS = {"int16": 1, "uint16": 1, "int32": 2, "uint32": 2, "int64": 4, "uint64": 4, "float32": 2}
MOST_WORDS_READ = 125
DIRECTIONS = ("charging", "discharging", "idle")

Address = Annotated[int, Field(ge=0, le=65535)]
Unit = Annotated[int, Field(ge=0, le=255)]
Quantity = Literal["power_kw", "charge_kw", "discharge_kw", "size_kw", "timer_seconds"]


class Register(Settings):
    address: Address
    """As it goes on the wire, counted from 0."""
    unit: Unit | None = None
    """By default the table's."""
    type: Annotated[Literal["int16", "uint16", "int32", "uint32", "int64", "uint64", "float32"], AnyCase] = (
        "int16"
    )
    """int16, uint16, int32, uint32, int64, uint64 or float32."""
    swap_words: bool = False
    """The low word comes first."""
    scale: Scale = 1
    """What 1 in the register stands for: 0.001 for watts, 0.01 for percent. A minus reverses the sign."""

    @property
    def words(self) -> int:
        return WORDS[self.type]

    @model_validator(mode="after")
    def _ends_within_the_addresses(self) -> Self:
        if self.address + self.words > 65536:
            raise ValueError(f"a {self.type} does not fit at {self.address}. Check the address.")
        return self


class ModbusRead(Register):
    """A register that holds a signal. Several entries for one power are added."""

    signal: str
    """Such as `grid_kw`, `pv_kw`, or a battery's `<name>_kw` and `<name>_soc`."""
    input: bool = False
    """It is an input register (function 4), and not a holding register (function 3)."""
    exponent_address: Address | None = None
    """A register with a power of ten that also scales the value. The two are read together."""

    @property
    def span(self) -> range:
        """The addresses that one request must cover."""
        exponent = self.address if self.exponent_address is None else self.exponent_address
        return range(min(self.address, exponent), max(self.address + self.words, exponent + 1))

    @model_validator(mode="after")
    def _fits_one_request(self) -> Self:
        if len(self.span) > MOST_WORDS_READ:
            raise ValueError(f"exponent_address must lie within {MOST_WORDS_READ} registers of address.")
        return self


class ModbusWrite(Register):
    """A register that carries part of a set-point. A device's are written in order, its timer first."""

    device: str
    """A battery's or a device's name, or "pv" for the limit on PV."""
    value: Quantity | float | dict[str, float]
    """"power_kw", "charge_kw", "discharge_kw", "size_kw" or "timer_seconds", which are scaled; a fixed
    number; or a number for each direction or each of a battery's modes."""
    release: float | None = None
    """The number that hands the device back. Releases are written in reverse order."""
    most_kw: float | None = Field(default=None, gt=0)
    """A larger power is written as this."""
    volatile: bool = False
    """The device does not store it in flash, so it is refreshed, and written without a budget."""
    write_only: bool = False
    """It cannot be read back."""
    joined: bool = False
    """Write it in one request with the entry before, whose register it follows."""

    @field_validator("value", mode="before")
    @classmethod
    def _is_known(cls, given: Any) -> Any:
        if isinstance(given, str) and word(given) not in get_args(Quantity):
            raise ValueError(f"'{given}' is unknown. Give a number, or {', '.join(get_args(Quantity))}.")
        if not isinstance(given, dict):
            return word(given)
        if set(map(word, given)) not in (set(DIRECTIONS), set(Mode)):
            raise ValueError(f"give a number for each of {', '.join(DIRECTIONS)}; or of {', '.join(Mode)}.")
        return {word(key): number for key, number in given.items()}

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.write_only and not self.volatile:
            raise ValueError("a write_only register is written again and again, so it must be volatile.")
        if self.is_timer and self.release is not None:
            raise ValueError("a timer stays armed, in case a release fails. Remove its release.")
        if self.is_timer and self.scale < 0:
            raise ValueError("a timer's scale is the seconds that 1 stands for, so it is positive.")
        chosen = self.value.values() if isinstance(self.value, dict) else [self.value]
        for number in (self.release, *chosen):
            if isinstance(number, float) and not self.holds(number):
                raise ValueError(f"{number:g} does not fit a register of type {self.type}. Check the type.")
        return self

    @property
    def is_timer(self) -> bool:
        return self.value == "timer_seconds"

    @property
    def is_power(self) -> bool:
        return isinstance(self.value, str) and not self.is_timer

    def holds(self, number: float) -> bool:
        if self.type == "float32":
            return abs(number) < 1e38
        count = 1 << 16 * self.words
        least = 0 if self.type.startswith("u") else -count // 2
        return number == int(number) and least <= number < least + count


class ModbusServer(Settings):
    host: Host
    port: Port = 502
    unit: Unit = 1
    """The Modbus unit, or slave, number."""
    poll_seconds: float = Field(default=2, ge=0.1, le=300)
    """The pause between rounds of reading."""
    connect_seconds: float = Field(default=0, ge=0, le=2)
    """A pause after connecting, for a device that needs one."""
    flash_writes_per_day: int = Field(default=200, ge=20, le=100_000)
    """The most writes in any 24 hours to registers that are not volatile."""
    may_latch: bool = False
    """Control a device that has no revert timer. If gridcast dies, it keeps its last set-point."""


class ModbusSettings(ModbusServer):
    """A Modbus TCP server with a declared register map. Not tried on hardware."""

    watchdog_seconds: float | None = Field(default=None, ge=1, le=3600)
    """Its devices drop a set-point by themselves when it has not been written for this long."""
    read: tuple[ModbusRead, ...] = ()
    """Registers to take signals from."""
    write: tuple[ModbusWrite, ...] = ()
    """Registers to write set-points to."""

    @model_validator(mode="after")
    def _nothing_can_latch(self) -> Self:
        for device in dict.fromkeys(entry.device for entry in self.write):
            own = [entry for entry in self.write if entry.device == device]
            if all(entry.release is None for entry in own):
                raise ValueError(f"nothing hands {device} back. Give one of its registers a release.")
            if not (self.watchdog_seconds or any(entry.is_timer for entry in own)):
                if not self.may_latch:
                    raise ValueError(
                        f"{device} would keep its last set-point if gridcast died. Add its register with "
                        'value = "timer_seconds", give its watchdog_seconds, or set may_latch = true.'
                    )
            elif not any(entry.volatile for entry in own):
                raise ValueError(
                    f"{device}'s timer needs refreshing, which would wear flash. Mark the registers that "
                    "its manual allows to be written cyclically with volatile = true."
                )
            for before, entry in zip([None, *own], own, strict=False):
                if entry.joined and not (before and _can_join(before, entry)):
                    raise ValueError(
                        f"register {entry.address} is joined, so it must directly follow {device}'s entry "
                        "before it, with the same unit and volatile. A timer cannot be joined."
                    )
        return self


def _can_join(before: ModbusWrite, entry: ModbusWrite) -> bool:
    is_alike = (before.unit, before.volatile) == (entry.unit, entry.volatile)
    is_next = entry.address == before.address + before.words
    return is_alike and is_next and not (before.is_timer or entry.is_timer)


class SunSpecSettings(ModbusServer):
    """An inverter, a meter or both, whose registers follow SunSpec. Not tried on hardware."""

    battery: str | None = None
    """The name of the battery on the inverter at `unit`."""
    pv: bool = False
    """That inverter has PV, and gives `pv_kw`."""
    limit_pv: bool = False
    """Send it the limit on PV. It must have no battery."""
    meter: Annotated[Literal["import_positive", "export_positive"] | None, AnyCase] = None
    """There is a grid meter, with this sign: "import_positive" or "export_positive"."""
    meter_unit: Unit | None = None
    """The meter's unit, if it has its own."""

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.meter_unit is not None and not self.meter:
            raise ValueError('makers differ on the sign. Add meter = "import_positive" or "export_positive".')
        if not (self.battery or self.pv or self.meter):
            raise ValueError("say what is there: give battery, pv or meter.")
        if self.limit_pv and (self.battery or not self.pv):
            raise ValueError("limit_pv holds back the whole inverter, so it needs pv = true and no battery.")
        return self
