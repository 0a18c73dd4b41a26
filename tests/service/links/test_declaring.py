import pytest

from gridcast.service.links.catalogue import declared_links
from gridcast_core.errors import UserError
from tests.service.links.helpers import site_with

MQTT = '[service.mqtt]\nhost = "localhost"\n'
MODBUS = '[[service.modbus]]\nhost = "localhost"\n'
SUNSPEC = '[[service.sunspec]]\nhost = "localhost"\n'
POWER = 'device = "store", address = 1, value = "power_kw"'
WATCHED = f"{MODBUS}watchdog_seconds = 60\n"


@pytest.mark.parametrize(
    ("links", "words"),
    [
        (f"{MODBUS}write = [{{ {POWER}, release = 0 }}]", "would keep its last set-point if gridcast died"),
        (f"{WATCHED}write = [{{ {POWER}, volatile = true }}]", "nothing hands store back"),
        (f"{WATCHED}write = [{{ {POWER}, release = 0 }}]", "would wear flash"),
        (f"{WATCHED}write = [{{ {POWER}, release = 70000 }}]", "70000 does not fit"),
        (f"{WATCHED}write = [{{ {POWER}, release = 0, write_only = true }}]", "must be volatile"),
        (f"{WATCHED}write = [{{ {POWER}, release = 0, volatile = true, joined = true }}]", "directly follow"),
        (f'{WATCHED}write = [{{ device = "store", address = 1, value = "watts" }}]', "'watts' is unknown"),
        (
            f'{WATCHED}write = [{{ device = "store", address = 1, value = {{ idle = 0 }} }}]',
            "each of charging",
        ),
        (f'{MODBUS}read = [{{ signal = "gird_kw", address = 1 }}]', "Choose from: grid_kw"),
        (f'{MODBUS}read = [{{ signal = "grid_kw", address = 1, scale = 0 }}]', "0 is no scale"),
        (f'{MODBUS}read = [{{ signal = "grid_kw", address = 1, exponent_address = 300 }}]', "within 125"),
        (f"{SUNSPEC}meter_unit = 200", "makers differ on the sign"),
        (f"{SUNSPEC}pv = true\n{SUNSPEC}pv = true", "declared twice"),
        (f"{SUNSPEC}pv = true\nlimit_pv = true", "Set curtailable = true"),
        (
            f'{SUNSPEC}battery = "store"\n{MQTT}read = [{{ signal = "store_soc", topic = "a" }}]',
            "store_soc twice",
        ),
        (
            f'{SUNSPEC}battery = "store"\n{MQTT}write = [{{ device = "store", topic = "a", release = "" }}]',
            "Two links",
        ),
        (f'{MQTT}write = [{{ device = "van", topic = "a", release = "0" }}]', "'van', which the site lacks"),
        (f'{MQTT}write = [{{ device = "store", topic = "a" }}]', "release is missing"),
        (f'{MQTT}read = [{{ signal = "grid_kw", topic = "em/+/w" }}]', "not a single topic"),
        (f'{MQTT}ca_file = "absent.pem"', "Cannot load"),
        (f'{MQTT}username = "a"\npassword = "hunter2"', "Did you mean 'password_env'"),
        (f'{MQTT}username = "a"\npassword_env = "hunter2"', "holds no password"),
        ('[service.mqtt]\nhost = "mqtt://a:hunter2@localhost"', "only a name or an IP address"),
    ],
)
@pytest.mark.parametrize("control", [True, False])
def test_a_mistake_is_explained_before_anything_connects(tmp_path, links, words, control):
    with pytest.raises(UserError) as raised:
        declared_links(site_with(links, tmp_path), tmp_path, control)
    assert words in str(raised.value)
    assert "hunter2" not in str(raised.value)


def test_a_broker_on_another_machine_gets_tls_unless_it_is_turned_off(tmp_path):
    tables = ['host = "broker.example"', 'host = "broker.example"\ntls = false', 'host = "::1"']
    settings = [site_with(f"[service.mqtt]\n{table}", tmp_path).service.mqtt for table in tables]
    assert [mqtt.uses_tls for mqtt in settings] == [True, False, False]
