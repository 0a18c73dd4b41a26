import pytest

from tests.service.links.helpers import alarm_with, serving, until
from tests.service.links.inverter import modbus_server, sunspec_device

pytestmark = pytest.mark.anyio
SERVER = '[[service.sunspec]]\nhost = "127.0.0.1"\nport = {port}\npoll_seconds = 0.2\n'
HYBRID = SERVER + 'battery = "store"\npv = true\nmeter = "import_positive"\nmeter_unit = 200\n'
STORAGE = {"WChaMax": 1000, "WChaMax_SF": 1, "StorCtl_Mod": 0, "ChaState": 5500, "ChaState_SF": -2}
STORAGE |= {"OutWRte": 10_000, "InWRte": 10_000, "InOutWRte_SF": -2}


def hybrid(has_timer=True):
    """It gives 2 kW, of which 0.5 kW come from the battery. The meter shows 3 kW of import."""
    inputs = [(b"MPPT 1", 155), (b"MPPT 2", 0), (b"StCha 3", 0), (b"StDisCha 4", 50)]
    inverter = sunspec_device(
        {
            1: {},
            113: {"W": 2000},
            160: {"DCW_SF": 1},
            124: STORAGE | {"InOutWRte_RvrtTms": 0 if has_timer else 0xFFFF},
        },
        inputs=[{"IDStr": label, "DCW": tens} for label, tens in inputs],
        timer="124.InOutWRte_RvrtTms",
        enable="124.StorCtl_Mod",
    )
    return {1: inverter, 200: sunspec_device({1: {}, 213: {"W": 3000}})}


async def test_a_hybrid_inverter_is_driven_by_its_storage_limits(tmp_path):
    units = hybrid()
    inverter, limits = units[1], ("124.OutWRte", "124.InWRte", "124.StorCtl_Mod")
    async with modbus_server(units) as port:
        async with serving(HYBRID.format(port=port), tmp_path) as service:
            # The load is 5 kW and PV gives 1.5, which leaves 35% of the battery's 10 kW.
            await until(lambda: [inverter[name] for name in limits] == [3500, -3500, 3])
            signals = service.status().signals
            assert signals == {"grid_kw": 3, "pv_kw": 1.5, "store_kw": 0.5, "store_soc": 0.55, "load_kw": 5}
            assert inverter.writes[0] == {"124.InOutWRte_RvrtTms": 60}
            assert {"124.OutWRte": 3500, "124.InWRte": -3500} in inverter.writes
            units[200]["213.W"] = -2500
            await until(lambda: [inverter[name] for name in limits] == [-2000, 2000, 3])
        assert inverter.writes[-2:] == [{limits[2]: 0}, {limits[0]: 10_000, limits[1]: 10_000}]


async def test_an_inverter_without_a_revert_timer_is_only_read_unless_it_may_latch(tmp_path):
    units = hybrid(has_timer=False)
    async with modbus_server(units) as port:
        async with serving(HYBRID.format(port=port), tmp_path) as service:
            await alarm_with("store has no revert timer", service)
            await until(lambda: service.command.power_kw == {"store": 3.5})
        assert units[1].writes == []
        async with serving(HYBRID.format(port=port) + "may_latch = true", tmp_path):
            await until(lambda: units[1]["124.OutWRte"] == 3500)
        assert units[1]["124.StorCtl_Mod"] == 0


async def test_a_set_point_left_by_an_earlier_run_is_ended_although_the_meter_is_missing(tmp_path):
    units = hybrid(has_timer=False)
    units[1]["124.StorCtl_Mod"], units[1]["124.OutWRte"], units[200]["SunS"] = 3, -10_000, b"none"
    links = HYBRID + "may_latch = true"
    async with modbus_server(units) as port, serving(links.format(port=port), tmp_path) as service:
        await alarm_with("Unit 200 has no SunSpec models", service)
        await until(lambda: units[1]["124.OutWRte"] == 0)
    assert units[1]["124.StorCtl_Mod"] == 0


async def test_a_hybrids_losses_at_night_do_not_stop_control(tmp_path):
    units = hybrid()
    units[1]["113.W"] = 450
    async with modbus_server(units) as port, serving(HYBRID.format(port=port), tmp_path) as service:
        await until(lambda: units[1]["124.OutWRte"] == 3500)
        assert service.status().signals["pv_kw"] == -0.05


@pytest.mark.parametrize("base", [0, 50_000])
async def test_a_battery_inverter_takes_a_set_point_in_watts(tmp_path, base):
    control = {"WSetEna": 0, "WSetMod": 0, "WSet": 0, "WSetEnaRvrt": 1, "WSetRvrtTms": 0, "WSet_SF": 1}
    models = {1: {}, 701: {"W": -15, "W_SF": 2}, 704: control, 713: {"SoC": 421, "Pct_SF": -1}}
    inverter = sunspec_device(
        models | {203: {"W": 1250, "W_SF": 0}}, base, timer="704.WSetRvrtTms", enable="704.WSetEna"
    )
    links = SERVER + 'battery = "store"\nmeter = "export_positive"'
    async with modbus_server({1: inverter}) as port:
        async with serving(links.format(port=port) + "\n", tmp_path) as service:
            await until(lambda: (inverter["704.WSet"], inverter["704.WSetEna"]) == (-275, 1))
            assert service.status().signals == {
                "grid_kw": -1.25,
                "store_kw": -1.5,
                "store_soc": 0.421,
                "load_kw": -2.75,
            }
        assert inverter.writes[:3] == [{"704.WSetRvrtTms": 60}, {"704.WSetEnaRvrt": 0}, {"704.WSetMod": 1}]
        assert (inverter.written("704.WSetMod"), inverter.writes[-1]) == ([1], {"704.WSetEna": 0})


async def test_two_inverters_add_their_pv_and_one_takes_the_limit(tmp_path):
    limit = {"WMaxLimPct": 1000, "WMaxLimPct_RvrtTms": 0, "WMaxLim_Ena": 0, "WMaxLimPct_SF": -1}
    roof = sunspec_device({103: {"W": 3000, "W_SF": 0}, 121: {"WMax": 800, "WMax_SF": 1}, 123: limit})
    hybrid = sunspec_device({101: {"W": 700, "W_SF": 0}, 802: {"W": -500, "W_SF": 0, "SoC": 80, "SoC_SF": 0}})
    links = f'{SERVER}pv = true\nlimit_pv = true\n{SERVER}unit = 2\npv = true\nbattery = "store"\n'
    links += "[pv]\ncurtailable = true\n[grid]\nexport_limit_kw = 2"
    async with (
        modbus_server({1: roof, 2: hybrid}) as port,
        serving(links.format(port=port), tmp_path) as service,
    ):
        await until(lambda: service.status().signals == {"pv_kw": 4.2, "store_kw": -0.5, "store_soc": 0.8})
        # With no grid meter, PV is held to the export limit: 2 kW of 8.
        await until(lambda: (roof["123.WMaxLimPct"], roof["123.WMaxLim_Ena"]) == (250, 1))
        assert roof.writes[0] == {"123.WMaxLimPct_RvrtTms": 60}
        await alarm_with("no SunSpec model that controls store", service)


@pytest.mark.parametrize(
    ("base", "words"),
    [(40_000, "not give a meter's power. Its SunSpec models are 1, 103"), (7, "no SunSpec models")],
)
async def test_a_device_that_lacks_what_was_declared_says_what_it_has(tmp_path, base, words):
    async with (
        modbus_server({1: sunspec_device({1: {}, 103: {}}, base)}) as port,
        serving(SERVER.format(port=port) + 'meter = "import_positive"', tmp_path) as service,
    ):
        await alarm_with(words, service)
