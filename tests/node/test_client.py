from contextlib import ExitStack

import numpy as np
import pandas as pd
import pytest
import serial

from gridcast_core.errors import UserError
from gridcast_mcu.blob import pack
from gridcast_mcu.client import Node, connect
from gridcast_mcu.emulator import powered
from gridcast_mcu.model import Shape
from gridcast_mcu.quantise import quantise
from gridcast_mcu.reference import answers
from tests.node.helpers import integer_blob, random_model, simulated_load

RECENT = Shape(units=(5,), lags=3, horizon=2, scaling="recent")


class ScriptedPort:
    """A board that misses its first line while it boots, and then answers from a table."""

    port, baudrate, in_waiting = "COM9", 115_200, 0

    def __init__(self, **replies):
        self.replies = {"info": "info protocol=1 target=load kw"} | replies
        self.unread, self.lines = None, []

    def write(self, line):
        self.lines.append(line.decode().strip())
        command, _, word = line.decode().strip("\x03\n").partition(" ")
        if self.unread is None:
            self.unread = b"\xff\xfeESP-ROM boot log\r\nready gridcast node; try help\r\n"
        elif reply := f"pong {word}" if command == "ping" else self.replies.get(command):
            self.unread += f"{reply}\r\n".encode()

    def read(self, size):
        taken, self.unread = self.unread[:size], self.unread[size:]
        return taken


@pytest.fixture(autouse=True)
def _quick_polls(monkeypatch):
    monkeypatch.setattr("gridcast_mcu.client.POLL_SECONDS", 0.05)


def test_a_boot_log_and_a_missed_line_are_passed_over():
    assert Node(ScriptedPort()).info() == {"protocol": "1", "target": "load kw"}


def test_a_newer_protocol_is_refused():
    with pytest.raises(UserError, match="protocol 2, newer"):
        Node(ScriptedPort(info="info protocol=2 target=x"))


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ("forecast 1#.5", "garbled"),
        ("ready gridcast node", "restarted"),
        ("error no", "'no'"),
        (None, "stopped"),
    ],
)
def test_a_wrong_reply_is_explained(reply, message):
    node = Node(ScriptedPort(reading=reply))
    node.patience_seconds = 5 if reply else 0.05
    with pytest.raises(UserError, match=f"COM9.*{message}"):
        node.reading(1.0)


def test_a_port_with_no_node_is_explained():
    with pytest.raises(UserError, match="No gridcast node answers on loop://"):
        Node(serial.serial_for_url("loop://", timeout=0.01), patience_seconds=0.05)


def test_a_port_that_does_not_exist_is_explained(tmp_path):
    with pytest.raises(UserError, match=r"Cannot open .*ttyUSB9"), connect(str(tmp_path / "ttyUSB9")):
        pass


def test_half_a_line_from_an_earlier_client_does_no_harm(project):
    with powered(project, "host") as device:
        with serial.Serial(device) as earlier:
            earlier.write(b"info\nreading 4")
        with connect(device) as node:
            assert node.ask("reading 1") == "wait 2"


def test_the_first_firmware_gets_no_dates_and_no_model_that_it_cannot_run():
    port = ScriptedPort(reading="wait 1")
    node = Node(port)
    node.reading(1.0, pd.Timestamp("2026-03-02 14:15+01:00"))
    assert port.lines[-1] == "reading 1 14:15:00+01:00"
    with pytest.raises(UserError, match="--scaling fixed"):
        node.push(integer_blob(RECENT))
    with pytest.raises(UserError, match="too old to warn"):
        node.set_cap(100)


def test_a_garbled_status_is_explained():
    node = Node(ScriptedPort(info="info protocol=1 newest_format=2", status="status warning=n#w pulses=0"))
    with pytest.raises(UserError, match="garbled status"):
        node.status()


def test_opening_the_port_never_gives_the_reset_signal(project, monkeypatch):
    """An ESP32 board resets while RTS is on and DTR is off. A pseudo-terminal has no such lines."""
    lines, seen = {"rts": True, "dtr": True}, []

    def noting(name):
        def update(link):
            lines[name] = getattr(link, name)
            seen.append((lines["rts"], lines["dtr"]))

        return update

    for name in lines:
        monkeypatch.setattr(serial.Serial, f"_update_{name}_state", noting(name))
    with powered(project, "host") as device, connect(device):
        assert (True, False) not in seen
        assert seen[-1] == (False, False)


def test_a_server_feeds_a_node_reconnects_and_retrains_it(project):
    model, readings = quantise(random_model(RECENT)), simulated_load(40)
    expected, now = answers(model, readings), readings.index[-1] + readings.index.freq
    with powered(project, "host") as device:
        with connect(device) as node:
            node.push(pack(model))
            assert node.status().warning == "off"
            node.set_cap(1000, 30)
            node.set_pulses(800)
            assert node.status().warning == "unknown"
            assert node.catch_up(readings[:30]).warning == "none"
        with connect(device) as node:
            node.set_time(now)
            assert node.status().warning == "unknown"
            status = node.catch_up(readings)
            np.testing.assert_array_equal([status.median, status.upper], expected[-1].T)
            assert (status.newest, status.source, status.warning) == (readings.index[-1], "uart", "none")
            assert (status.cap_kw, status.interval_minutes, status.pulses_per_kwh) == (1000, 30, 800)
            assert now <= status.clock < now + pd.Timedelta("10min")

            node.set_cap(0.5)
            retrained = integer_blob(RECENT, seed=1)
            node.require_same_feed(retrained)
            node.push(retrained)
            after = node.status()
            assert (after.warning, after.newest) == ("now", status.newest)
            assert after.demand_kw == pytest.approx(after.upper[0])
            assert (after.median != status.median).all()
            node.set_cap(None)
            assert node.status().warning == "off"


def test_a_pulled_cable_is_explained(project):
    with ExitStack() as open_ports:
        with powered(project, "host") as device:
            node = open_ports.enter_context(connect(device))
        with pytest.raises(UserError, match="broke"):
            node.status()
