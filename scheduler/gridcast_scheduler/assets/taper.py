"""Charging power that steps down as a battery fills. It does so as a level is passed, even within a step."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated

from pydantic import AfterValidator, Field

from gridcast_core.settings import OneOrMore, Settings
from gridcast_scheduler.arrays import Numbers, extremes
from gridcast_scheduler.assets.states import Fraction


class TaperStep(Settings):
    soc: Fraction
    """The state of charge above which this step holds."""
    kw: float = Field(gt=0)
    """The highest charging power there."""


def _in_order(steps: tuple[TaperStep, ...]) -> tuple[TaperStep, ...]:
    ordered = sorted(steps, key=lambda step: step.soc)
    for lower, higher in pairwise(ordered):
        if higher.soc == lower.soc or higher.kw > lower.kw:
            raise ValueError(
                f"kw is {lower.kw:g} above a soc of {lower.soc:g}, and {higher.kw:g} above {higher.soc:g}. "
                "Give each soc once, with a kw that falls as the soc rises."
            )
    return tuple(ordered)


Taper = Annotated[tuple[TaperStep, ...], OneOrMore, AfterValidator(_in_order)]


def time_from_empty(taper: Sequence[TaperStep], charge_kw: float, soc: Numbers) -> Numbers:
    """Return the hours that charging to `soc` takes, for each kWh that the whole capacity takes in."""
    _, greater = extremes(soc)
    time, before_kw = soc / charge_kw, charge_kw
    for step in taper:
        time = time + (1 / step.kw - 1 / before_kw) * greater(soc - step.soc, 0.0)
        before_kw = step.kw
    return time


def soc_reached(taper: Sequence[TaperStep], charge_kw: float, time: Numbers) -> Numbers:
    """The inverse of `time_from_empty`. It is concave, and so the lowest of its straight pieces."""
    lesser, _ = extremes(time)
    soc = time * charge_kw
    for step in taper:
        soc = lesser(soc, step.soc + step.kw * (time - time_from_empty(taper, charge_kw, step.soc)))
    return soc
