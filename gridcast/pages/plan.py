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
from gridcast_scheduler.tariff.demand import ALL_HOURS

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


def headline(plan: Plan) -> list[str]:
    """Say what the plan saves, over its scenarios if it has any, and then what that is made of."""
    currency, alternative = plan.microgrid.required_tariff().currency, _alternative(plan)

    def gain(saving: float, ending: str) -> str:
        return f"{'lose' if saving <= -CENT else 'save'}{ending} {money(abs(saving), currency)}"

    gains = f"is expected to {gain(plan.expected_saving, '')}" if plan.risk else gain(plan.saving, "s")
    running = "Running"
    if plan.risk:
        running = f"If the day goes as forecast, it {gain(plan.saving, 's')}. Then running"
    lines = [
        f"The plan {gains}, compared with {alternative}.",
        f"{running} the site costs {money(_running(plan.cost), currency)} with wear, "
        f"instead of {money(_running(plan.baseline), currency)}.",
    ]
    if abs(plan.stored_value) >= CENT:
        lines.append(f"The saving includes {money(plan.stored_value, currency)} for the {_left_over(plan)}.")
    if plan.horizon.outage[: len(plan.index)].any():
        lines.append("No value is put on the load that is served in the outage.")
    return lines + _peak_sentences(plan)


def _peak_sentences(plan: Plan) -> list[str]:
    """Say what the day's peak adds to the demand charge, and how much of that will last."""
    currency = plan.microgrid.required_tariff().currency
    ours, theirs, sentences = plan.cost.demand, plan.baseline.demand, []
    if max(ours, theirs) >= CENT:
        added, otherwise = (money(cost, currency) if cost >= CENT else "nothing" for cost in (ours, theirs))
        sentences.append(
            f"The plan's peak adds {added} to the demand charge. "
            f"With {_alternative(plan)}, {otherwise} would be added."
        )
    if abs(plan.passing_saving) >= CENT:
        is_all = abs(theirs - ours - plan.passing_saving) < CENT
        part = (
            "that difference" if is_all else f"{money(abs(plan.passing_saving), currency)} of that difference"
        )
        sentences.append(f"A higher peak is likely later in the billing period, so {part} is not counted.")
    if abs(plan.ratchet_saving) >= CENT:
        verb = "saves" if plan.ratchet_saving > 0 else "adds"
        amount = money(abs(plan.ratchet_saving), currency)
        sentences.append(f"Through the tariff's ratchet, the plan {verb} {amount} in later months.")
    return sentences


def _left_over(plan: Plan) -> str:
    return "change in stored energy" + (" and postponed work" if plan.microgrid.devices else "")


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
        peak_detail += ". The demand charge does not rise"
    cards = [
        (
            "Expected saving, after wear" if plan.risk else "Saving, after wear",
            money(plan.expected_saving, currency),
            f"compared with {alternative}",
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
        cards.append(
            ("Charge, start to end", charge, f"{number(delivered_kwh)} kWh discharged on the way", "")
        )
    return cards


def _start(plan: Plan) -> list[str]:
    """Say which peaks the demand charges count from."""
    tariff = plan.microgrid.required_tariff()
    return [
        _fee_so_far(fee, fee.billed_kw(plan.state.peaks), tariff.currency)
        for fee in dict.fromkeys(charge.fee for charge in tariff.demand_charges(plan.index))
    ]


def _fee_so_far(fee: DemandFee, billed_kw: float, currency: str) -> str:
    charge = "demand charge" if fee.name == ALL_HOURS else f"demand charge '{fee.name}'"
    basis = "" if fee.highest_days == 1 else f", as the mean of its {fee.highest_days} highest days"
    price = f"Each further kW costs {money(fee.curve.slope(billed_kw), currency)}"
    if steps := [kink for kink in fee.curve.kinks if kink.jump and kink.from_kw > billed_kw]:
        price = f"The fee rises by {money(steps[0].jump, currency)} at {number(steps[0].from_kw, 1)} kW"
    return f"The {charge} for {fee.period.name} already bills {number(billed_kw, 1)} kW{basis}. {price}."


def _cost_rows(plan: Plan) -> list[list[str]]:
    parts = [
        ("Energy", plan.cost.energy, plan.baseline.energy),
        ("Battery wear", plan.cost.wear, plan.baseline.wear),
    ]
    if plan.cost.other or plan.baseline.other:
        parts.append(("Fuel, penalties and other costs", plan.cost.other, plan.baseline.other))
    parts.append(("Cost to run", _running(plan.cost), _running(plan.baseline)))
    return [[name, money(ours), money(theirs), money(theirs - ours)] for name, ours, theirs in parts]


def _other_savings(plan: Plan) -> list[tuple[str, float]]:
    """The demand charge counts by what will last of it, since most of a day's new peak is passed later."""
    rows = [(_left_over(plan).capitalize(), plan.stored_value)]
    if plan.microgrid.required_tariff().has_demand_charge:
        lasting = plan.baseline.demand - plan.cost.demand - plan.passing_saving + plan.ratchet_saving
        rows.append(("Likely effect on the demand charge", lasting))
    return rows
