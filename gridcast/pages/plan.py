"""The operator's page: what will happen, when, and what it costs."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from gridcast.pages.plan_charts import PlanCharts
from gridcast.report.page import money, number, percent, render
from gridcast.site import Site
from gridcast_core.days import step_of
from gridcast_scheduler.costs import Cost
from gridcast_scheduler.plan import Plan
from gridcast_scheduler.tariff import DemandFee

CENT = 0.005
"""The least amount that does not round to nothing."""


def plan_page(site: Site, plan: Plan, forecast: pd.DataFrame | None, summary: Mapping[str, Any]) -> str:
    batteries = {battery.name for battery in site.battery}
    named = plan.index[-1 if forecast is not None else len(plan.index) // 2]  # the day that was asked for
    charts = PlanCharts(plan, forecast)
    return render(
        "plan.html.j2",
        title=f"{site.name}: plan for {named:%A} {named.day} {named:%B %Y}",
        span=span(plan),
        step_minutes=step_of(plan.index) // pd.Timedelta(minutes=1),
        forecast=forecast,
        summary=summary,
        plan=plan,
        site=site,
        currency=site.required_tariff().currency,
        alternative=_alternative(plan),
        cards=_cards(plan, charts),
        charts=charts,
        start=_start(plan),
        cost_rows=_cost_rows(plan),
        other_savings=_other_savings(plan),
        peak_sentences=_peak_sentences(plan),
        warnings=[*(shortfall.sentence for shortfall in plan.shortfalls), *summary["warnings"]],
        battery_reasons=[reason for reason in plan.reasons if reason.asset in batteries],
        device_reasons=[reason for reason in plan.reasons if reason.asset not in batteries],
    )


def span(plan: Plan) -> str:
    """Say which time the plan covers."""
    end = plan.index[-1] + step_of(plan.index)
    return f"{plan.index[0]:%a %Y-%m-%d %H:%M} to {end:%a %Y-%m-%d %H:%M}"


def headline(plan: Plan) -> str:
    """Say what the plan saves, over its scenarios if it has any, and what it costs."""
    currency, ours, theirs = plan.microgrid.required_tariff().currency, plan.cost, plan.baseline
    verb = "lose" if plan.expected_saving <= -CENT else "save"
    gains, costs = (
        (f"is expected to {verb}", "If the day goes as forecast, it") if plan.risk else (f"{verb}s", "It")
    )
    return (
        f"It {gains} {money(abs(plan.expected_saving), currency)} against {_alternative(plan)}, "
        f"counting wear and what is left in store. {costs} costs {money(_running(ours), currency)} to run, "
        f"against {money(_running(theirs))}.{''.join(f' {sentence}' for sentence in _peak_sentences(plan))}"
    )


def _peak_sentences(plan: Plan) -> list[str]:
    """Say what the day's peak adds to the demand charge, and how much of that will last."""
    ours, theirs, sentences = plan.cost.demand, plan.baseline.demand, []
    if max(ours, theirs) >= CENT:
        sentences.append(
            f"It adds {money(ours)} to the demand charge, against {money(theirs)} with {_alternative(plan)}."
        )
    if abs(plan.passing_saving) >= CENT:
        sentences.append(
            f"Later peaks are likely to erase {money(abs(plan.passing_saving))} of that difference."
        )
    if abs(plan.ratchet_saving) >= CENT:
        verb = "saves" if plan.ratchet_saving > 0 else "adds"
        sentences.append(f"Through the ratchet it {verb} {money(abs(plan.ratchet_saving))} in later months.")
    return sentences


def _running(cost: Cost) -> float:
    """Leave out the demand charge, which is the month's and would swamp a day's cost."""
    return cost.total - cost.demand


def _alternative(plan: Plan) -> str:
    site = plan.microgrid
    return "no plan" if not site.battery else "no battery or plan" if site.devices else "no battery"


def _cards(plan: Plan, charts: PlanCharts) -> list[tuple[str, str, str, str]]:
    table, tariff, alternative = plan.table, plan.microgrid.required_tariff(), _alternative(plan)
    currency = tariff.currency
    peak_detail = f"{number(max(plan.baseline_grid_kw.max(), 0))} kW with {alternative}"
    if tariff.has_demand_charge and plan.cost.demand < CENT:
        peak_detail += "; it sets no new billed peak"
    cards = [
        (
            "Expected saving, after wear" if plan.risk else "Saving, after wear",
            money(plan.expected_saving, currency),
            f"against {alternative}" + (f", over {plan.risk.scenarios} scenarios" if plan.risk else ""),
            "good" if plan.expected_saving >= CENT else "bad" if plan.expected_saving <= -CENT else "",
        ),
        (
            "Cost, before demand charges" if tariff.has_demand_charge else "Cost",
            money(_running(plan.cost), currency),
            f"{money(_running(plan.baseline))} with {alternative}",
            "",
        ),
        ("Highest import", f"{number(max(table['grid_kw'].max(), 0))} kW", peak_detail, ""),
    ]
    if plan.microgrid.battery:
        delivered_kwh = table["battery_kw"].clip(lower=0).sum() * charts.hours
        charge = f"{percent(charts.start_soc)} → {percent(table['soc'].iloc[-1])}"
        cards.append(("State of charge", charge, f"delivers {number(delivered_kwh)} kWh", ""))
    return cards


def _start(plan: Plan) -> list[str]:
    """Say which peaks the demand charges count from."""
    tariff = plan.microgrid.required_tariff()
    return [
        _fee_so_far(fee, fee.billed_kw(plan.state.peaks), tariff.currency)
        for fee in dict.fromkeys(charge.fee for charge in tariff.demand_charges(plan.index))
    ]


def _fee_so_far(fee: DemandFee, billed_kw: float, currency: str) -> str:
    peak = "a peak" if fee.highest_days == 1 else f"a mean of its {fee.highest_days} highest days"
    price = f"at {money(fee.curve.slope(billed_kw), currency)} a kW"
    if steps := [kink for kink in fee.curve.kinks if kink.jump and kink.from_kw > billed_kw]:
        price = f"and rises by {money(steps[0].jump, currency)} at {number(steps[0].from_kw, 1)} kW"
    return (
        f"The demand charge '{fee.name}' of {fee.period.name} counts from {peak} so far of "
        f"{number(billed_kw, 1)} kW, {price}."
    )


def _cost_rows(plan: Plan) -> list[list[str]]:
    parts = [
        ("Energy", plan.cost.energy, plan.baseline.energy),
        ("Battery wear", plan.cost.wear, plan.baseline.wear),
    ]
    if plan.cost.other or plan.baseline.other:
        parts.append(("Fixed charges, fuel and the rest", plan.cost.other, plan.baseline.other))
    parts.append(("Cost to run", _running(plan.cost), _running(plan.baseline)))
    return [[name, money(ours), money(theirs), money(theirs - ours)] for name, ours, theirs in parts]


def _other_savings(plan: Plan) -> list[tuple[str, float]]:
    """The demand charge counts by what will last of it, since most of a day's new peak is passed later."""
    rows = [("Worth of what is left in store", plan.stored_value)]
    if plan.microgrid.required_tariff().has_demand_charge:
        lasting = plan.baseline.demand - plan.cost.demand - plan.passing_saving + plan.ratchet_saving
        rows.append(("Likely effect on the demand charge", lasting))
    return rows
