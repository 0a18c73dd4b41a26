"""`days = "workdays"`, on each kind of device."""

import pytest
from pytest import approx

from gridcast.site import Site
from gridcast_core.errors import UserError
from tests.scheduler.helpers import ZONE, frame, plan, site

HOURS = {"start": "08:00", "end": "16:00"}
ROOM = {"capacity_kwh_per_c": 1, "loss_kw_per_c": 0.1, "ambient_c": 16, "initial_c": 16, "setback_c": 10}
DEVICES = {
    "ev": {"arrive": "08:00", "depart": "16:00", "energy_kwh": 90, "max_kw": 22},
    "flexible_load": {"power_kw": 5, "hours": 2, **HOURS},
    "sheddable_load": {"power_kw": 4, "shed_cost_per_kwh": 1, **HOURS},
    "thermal": {"kind": "heating", "power_kw": 10, "min_c": 20, "max_c": 22, **ROOM, **HOURS},
}


def drawn_kwh(day, kind="ev", days="workdays", **keys):
    device = {"name": "it", "days": days, **DEVICES[kind]}
    content = {"timezone": ZONE, "country": "DE-HE", "tariff": {"import_price": 0.1}, kind: [device]}
    return plan(Site.parse(content | keys, "site"), frame(day, steps=24)).table["it_kw"].sum()


@pytest.mark.parametrize("kind", DEVICES)
def test_a_device_rests_on_a_public_holiday_and_at_the_weekend(kind):
    assert drawn_kwh("2026-01-01", kind) == drawn_kwh("2026-01-03", kind) == approx(0)
    assert drawn_kwh("2026-01-02", kind) == approx(drawn_kwh("2026-01-01", kind, "mon-fri"))
    assert drawn_kwh("2026-01-02", kind) > 1


def test_the_sites_closures_and_own_weekend_hold():
    own = {"closures": ["2026-01-02"], "days_off": ["sun"]}
    assert drawn_kwh("2026-01-02", forecast=own) == approx(0)
    assert drawn_kwh("2026-01-03", forecast=own) == approx(90)


def test_workdays_can_be_joined_by_other_days():
    assert [drawn_kwh(f"2026-01-0{day}", days="Workdays, sat") for day in "1234"] == approx([0, 90, 90, 0])


def test_a_tariff_takes_no_workdays():
    with pytest.raises(UserError, match=r"tariff\.holidays"):
        site({"period": [{"days": "workdays", "import_price": 1}]})
