import pytest

from tests.service.links.broker import PASSWORD, Broker


@pytest.fixture
def broker(tmp_path_factory, monkeypatch):
    """Not yet started, so that a test can secure it first."""
    monkeypatch.setenv("MQTT_PASSWORD", PASSWORD)
    broker = Broker(tmp_path_factory.mktemp("broker"))
    yield broker
    broker.kill()
