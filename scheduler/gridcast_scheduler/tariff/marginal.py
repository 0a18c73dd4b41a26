"""Tiers and minimum charges as a plan sees them.

They are settled by the month, so what one more kWh costs today depends on where the month ends. That is
estimated here, and folded into plain prices for each kWh and each kW.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gridcast_scheduler.arrays import Floats
from gridcast_scheduler.tariff.demand import ALL_HOURS
from gridcast_scheduler.tariff.fee_curve import FeeCurve
from gridcast_scheduler.tariff.peaks import DemandFee, Peaks
from gridcast_scheduler.tariff.periods import MonthRun
from gridcast_scheduler.tariff.rates import Rates

MONTH_SPREAD = 1 + 0.15 * np.array([-1.28, -0.52, 0, 0.52, 1.28])
"""Five equally likely levels of the month's other days, against the usual ones."""
YEAR_SPREAD = MONTH_SPREAD**3
"""A few weeks say less about a whole year."""
LEAST_SHARE = 0.01
"""Under a minimum that is sure to bind, prices keep this share of their size, to still rank the hours."""


def at_margin(rates: Rates, net_kw: Floats, usual_kw: Floats, peaks: Peaks) -> Rates:
    """Return rates with no tiers and no minimum that price a small change as these do.

    `net_kw` is the net load on the rates' steps, and `usual_kw` a sample of it on the month's other days.
    The standing charges take up the difference between the marginal prices and the mean ones.
    """
    for run in rates.months:
        month = _MonthEstimate(run, net_kw[run.steps], usual_kw, rates.hours, peaks)
        tiered = _with_tiers(rates, month)
        rates = _with_minimum(tiered, month, tiered.fixed - rates.fixed)
    return replace(rates, tiers=None, minimum_per_month=0.0, minimum_per_year=0.0)


@dataclass(frozen=True)
class _MonthEstimate:
    run: MonthRun
    net_kw: Floats
    usual_kw: Floats
    hours: float
    peaks: Peaks

    def energy_kwh(self, spread: Floats, lowest_kw: float = 0, highest_kw: float = np.inf) -> Floats:
        """Return the whole month's exchange between two bounds, by default its import, for each spread."""
        other_hours = 24 * self.run.period.days * (1 - self.run.share)
        own_kw, usual_kw = (kw.clip(lowest_kw, highest_kw) for kw in (self.net_kw, self.usual_kw))
        return np.asarray(own_kw.sum() * self.hours + spread * other_hours * usual_kw.mean())

    def mean_price(self, price: Floats) -> Floats:
        """Average prices over the last axis, by the energy bought in each step."""
        return np.asarray(np.average(price[..., self.run.steps], axis=-1, weights=self.net_kw.clip(1e-9)))

    def billed_kw(self, fee: DemandFee | None) -> float:
        return float(max(self.net_kw.max(), self.usual_kw.max(), fee.billed_kw(self.peaks) if fee else 0))


def _with_tiers(rates: Rates, month: _MonthEstimate) -> Rates:
    if not (tiers := rates.tiers):
        return rates
    period, steps = month.run.period, month.run.steps
    fee = next((fee for fee in rates.fees if (fee.name, fee.period) == (ALL_HOURS, period)), None)
    limits_kwh = tiers.limits_kwh(period.days, month.billed_kw(fee))[:, None]
    lowest_kw = 0 if rates.surplus_price is None else -np.inf
    use_kwh = month.energy_kwh(MONTH_SPREAD, lowest_kw).clip(1e-9)
    chance_passed = (use_kwh > limits_kwh).mean(axis=1)
    share_beyond = np.maximum(1 - limits_kwh / use_kwh, 0).mean(axis=1)
    # A kWh pays its own hour's tier for the share beyond, and pushes the others' further into theirs.
    mean_extra = month.mean_price(tiers.extra_price)
    pushed = float((chance_passed - share_beyond) @ mean_extra)
    import_price = rates.import_price.copy()
    import_price[steps] += share_beyond @ tiers.extra_price[:, steps] + pushed
    rates = replace(
        rates,
        import_price=import_price,
        export_price=rates.export_price if rates.surplus_price is None else import_price,
        fixed=rates.fixed - pushed * month.hours * float(month.net_kw.clip(lowest_kw).sum()),
    )
    if not fee or tiers.unit != "from_kwh_per_kw":
        return rates
    # A higher peak widens the first tiers.
    widening = max(-float(chance_passed * mean_extra @ tiers.limits), 0.0)
    wider = replace(fee.curve, per_kw=fee.curve.per_kw + widening)
    return _with_curves(rates, lambda other: wider if other == fee else other.curve)


def _with_minimum(rates: Rates, month: _MonthEstimate, tier_offset: float) -> Rates:
    """Scale prices by the chance that the bill passes its minimum. Under net metering a credit keeps."""
    if not (rates.minimum_per_month or rates.minimum_per_year) or rates.surplus_price is not None:
        return rates
    run, steps = month.run, month.run.steps
    fees = [fee for fee in rates.fees if fee.period.holds(run.period)]
    demand = sum(float(fee.curve(month.billed_kw(fee))) / fee.period.months for fee in fees)

    def bills(spread: Floats) -> Floats:
        bought = month.energy_kwh(spread) * month.mean_price(rates.import_price)
        sold = month.energy_kwh(spread, -np.inf, 0) * rates.export_price[steps].mean()
        return np.asarray(bought + sold + demand + (run.fixed + tier_offset) / run.share)

    minimums = (rates.minimum_per_month, MONTH_SPREAD), (rates.minimum_per_year / 12, YEAR_SPREAD)
    chance, minimum = min((np.mean(bills(spread) > least), least) for least, spread in minimums if least)
    share = max(float(chance), LEAST_SHARE)
    scale = np.ones(len(rates.index))
    scale[steps] = share
    rates = replace(
        rates,
        import_price=scale * rates.import_price,
        export_price=scale * rates.export_price,
        fixed=rates.fixed + (1 - share) * (minimum * run.share - run.fixed - tier_offset),
    )
    return _with_curves(
        rates, lambda fee: FeeCurve.weighted_sum([(fee.curve, share if fee.period == run.period else 1)])
    )


def _with_curves(rates: Rates, curve_of: Callable[[DemandFee], FeeCurve]) -> Rates:
    fees = {fee: replace(fee, curve=curve_of(fee)) for fee in rates.fees}
    return replace(rates, demand=tuple(replace(charge, fee=fees[charge.fee]) for charge in rates.demand))
