"""Seeded random microgrids with every kind of asset, for property tests."""

import numpy as np

from tests.scheduler.helpers import frame


def random_day(seed):
    """Return a site's tables, an outlook's frame and a state's entries."""
    random = np.random.default_rng(seed)

    def maybe(value, chance=0.5, otherwise=None):
        return value if random.random() < chance else otherwise

    def number(low, high):
        return round(float(random.uniform(low, high)), 2)

    def clock(first=0, last=24):
        return f"{random.integers(first, last):02}:{random.choice([0, 0, 20, 30]):02}"

    def some(make, most=1):
        entries = [make(k) for k in range(random.integers(most + 1))]
        return [{key: value for key, value in entry.items() if value is not None} for entry in entries]

    def battery(k):
        return {
            "name": f"store{k}",
            "capacity_kwh": number(10, 100),
            "charge_kw": number(5, 40),
            "discharge_kw": number(5, 40),
            "charge_efficiency": number(0.85, 1),
            "discharge_efficiency": number(0.85, 1),
            "wear_cost_per_kwh": maybe(number(0, 0.05)),
            "backup_soc": maybe(0.3, 0.2),
            **({"soc_end": number(0.3, 0.9)} if random.random() < 0.3 else {}),
        }

    def ev(k):
        lending = {"discharge_kw": 7, "spare_kwh": number(0, 10), "room_kwh": number(0, 10)}
        return {
            "name": f"car{k}",
            "max_kw": 11,
            "min_kw": maybe(4.14),
            "arrive": clock(),
            "depart": clock(),
            "energy_kwh": number(0, 40),
            **maybe(lending, 0.3, {}),
        }

    def job(k):
        window = maybe(
            {"start": clock(0, 8), "end": clock(14)}, 0.4, maybe({"start": "21:00", "end": "05:00"}, 0.4, {})
        )
        hours = random.choice([1, 2, 2.75])
        return {
            "name": f"job{k}",
            "power_kw": number(1, 10),
            "hours": hours,
            "interruptible": maybe(True),
            **window,
        }

    def sheddable(k):
        return {
            "name": "lights",
            "power_kw": number(1, 5),
            "shed_cost_per_kwh": number(0.1, 1),
            "dimmable": maybe(True),
            "max_shed_hours": maybe(2),
            "start": clock(),
            "end": clock(),
        }

    def thermal(k):
        return {
            "name": "room",
            "kind": str(random.choice(["heating", "cooling", "hot_water"])),
            "power_kw": number(2, 10),
            "cop": 3,
            "capacity_kwh_per_c": number(1, 10),
            "loss_kw_per_c": maybe(number(0.1, 1), 0.8, 0),
            "min_c": 20,
            "max_c": 23,
            "start": maybe("07:00"),
        }

    def generator(k):
        return {
            "max_kw": 20,
            "min_kw": maybe(6),
            "cost_per_kwh": number(0.2, 0.6),
            "start_cost": maybe(2),
            "outage_only": maybe(True, 0.3),
        }

    def window(k):
        wish = maybe(
            {"cap_kw": number(5, 30), "penalty_per_kwh": maybe(1)}, 0.5, {"reward_per_kwh": number(0, 1)}
        )
        return {"start": "17:00", "end": clock(18, 21), **wish}

    tables = {
        "tariff": {
            "demand_charge_per_kw": maybe(number(1, 15), 0.5, 0),
            "demand_interval_minutes": maybe(60),
            "reexport": maybe(False, 0.2, True),
        },
        "grid": {"import_limit_kw": maybe(number(42, 70)), "export_limit_kw": maybe(number(0, 30))},
        "pv": {"curtailable": True},
        "battery": some(battery, 2),
        "ev": some(ev, 2),
        "flexible_load": some(job, 2),
        "sheddable_load": some(sheddable),
        "thermal": some(thermal),
        "generator": some(generator),
        "outage": maybe(
            some(lambda k: {"start": clock(0, 12), "end": clock(12, 15), "critical_kw": maybe(8)}), 0.5, []
        ),
        "demand_response": some(window),
        "import_band": maybe({"min_kw": 5, "max_kw": 25}, 0.15),
        "carbon": maybe({"price_per_kg": 0.1, "grid_kg_per_kwh": 0.4}, 0.2),
    }
    steps, minutes = int(random.integers(6, 25)), int(random.choice([30, 60]))
    spot = random.normal(0.1, 0.12, steps)
    outlook = frame(
        f"2025-{random.choice(['06-02', '03-30', '10-25', '06-30'])} {random.choice([0, 6, 12, 16]):02}:00",
        minutes,
        load_kw=random.uniform(2, 40, steps),
        pv_kw=np.maximum(random.normal(10, 25, steps), -0.1),
        temp_c=random.uniform(5, 30, steps),
        buy=spot + maybe(0.12, 0.8, 0.0),
        sell=maybe(spot, 0.7, 0.06),
    )
    entries = {
        "batteries": {entry["name"]: {"soc": number(0, 1)} for entry in tables["battery"]},
        "peaks": {"all_hours": {f"{outlook.index[0]:%Y-%m}": number(0, 40)}},
    }
    terms, peaks = random_tariff_terms(seed, outlook.index[0])
    tables["tariff"] |= terms
    entries["peaks"] |= peaks
    add_hardware(np.random.default_rng([seed, 1]), tables, outlook, entries)
    return tables, outlook, entries


def add_hardware(random, tables, outlook, entries):
    """Give two sites in three some of the hardware's terms."""
    chance = random.choice([0, 0.35, 0.7])

    def maybe(**keys):
        return keys if random.random() < chance else {}

    def number(low, high):
        return round(float(random.uniform(low, high)), 2)

    tables["pv"] |= maybe(inverter_kw=number(8, 35))
    if tables["grid"]["export_limit_kw"] is None:
        tables["pv"] |= maybe(curtailable=False)
    on_inverter = {"dc_coupled": True, **maybe(grid_charging=False)} if "inverter_kw" in tables["pv"] else {}
    for battery in tables["battery"]:
        knees = [{"soc": number(0.2, 0.6), "kw": 4.5}, {"soc": number(0.65, 0.95), "kw": number(1, 4)}]
        battery |= maybe(grid_charging=False) if not on_inverter or random.random() < 0.3 else on_inverter
        battery |= maybe(charge_taper=knees[random.integers(2) :]) | maybe(standby_kw=number(0, 1))
        battery |= maybe(self_discharge_per_day=number(0, 0.2)) | maybe(max_cycles_per_day=number(0.1, 1))
        if "max_cycles_per_day" in battery:
            used = {"day": outlook.index[0].date(), "cycles": number(0, 0.4)}
            entries.setdefault("cycles", {})[battery["name"]] = used
    outlook["cop_now"] = random.uniform(1.5, 5, len(outlook))
    for store in tables["thermal"]:
        store |= maybe(cop="cop_now") | maybe(cop=[{"temp_c": 8, "cop": 2}, {"temp_c": 25, "cop": 4.5}])
    loads = [
        load["name"] for kind in ("ev", "flexible_load", "sheddable_load", "thermal") for load in tables[kind]
    ]
    shared = [[name for name in loads if random.random() < 0.7] for _ in range(2)]
    tables["circuit"] = [
        {"limit_kw": number(10, 16), "devices": names}
        for names in shared
        if names and random.random() < chance
    ]


def random_tariff_terms(seed, start):
    """Return further keys of `[tariff]`, and the peaks so far of its further demand charge."""
    random = np.random.default_rng([seed, 1])

    def pick(*options):
        return options[random.integers(len(options))]

    low_kw, high_kw = np.sort(random.uniform(5, 45, 2)).round(2).tolist()
    steps = [{"from_kw": kw, "fee": fee} for kw, fee in ((0, 20), (low_kw, 45), (high_kw, 120))]
    tiers = [{"from_kw": kw, "charge_per_kw": random.uniform(0, 15)} for kw in (low_kw, high_kw)]
    charge = {"name": "further", "period": pick("month", "year"), "highest_days": pick(1, 3)}
    charge |= pick(
        {"steps": steps}, {"charge_per_kw": 6, "tiers": tiers}, {"charge_per_kw": 9, "minimum_kw": low_kw}
    )
    limit = pick({"from_kwh": 6000}, {"from_kwh_per_day": 150}, {"from_kwh_per_kw": 200})
    terms = {
        **pick({}, {"import_factor": 1.25, "export_factor": 0.9}),
        **pick({}, {"demand": [charge]}),
        **pick({}, {}, {"tier": [limit | {"import_price": random.uniform(0.05, 0.4)}]}),
        **pick({}, {}, {}, {"minimum_per_month": random.uniform(500, 3000)}),
    }
    periods = [f"{start:%Y}", f"{start:%Y-%m}", f"{start:%Y-%m-%d}", f"{start:%Y-%m}-01"]
    return terms, {"further": {period: random.uniform(0, 40) for period in periods if pick(True, False)}}


def random_scenarios(outlook, seed, count=3):
    random = np.random.default_rng(seed)
    return {
        name: outlook[name].to_numpy() * random.lognormal(0, 0.3, (count, len(outlook)))
        for name in ("load_kw", "pv_kw")
    }
