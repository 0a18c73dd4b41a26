import pytest
import serial

from gridcast_core.errors import UserError
from gridcast_core.files import write_files
from gridcast_mcu.client import Node, connect
from gridcast_mcu.emulator import powered
from gridcast_mcu.project import firmware_files
from tests.node.helpers import BUILT_IN, require_port


class ScriptedPort:
    """A board that misses its first line while it boots, and then answers from a table."""

    port, baudrate, in_waiting = "COM9", 115_200, 0

    def __init__(self, **replies):
        self.replies = {"info": "info protocol=1 target=load kw"} | replies
        self.unread = None

    def write(self, line):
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


def test_half_a_line_from_an_earlier_client_does_no_harm(tmp_path):
    require_port("host")
    write_files(tmp_path, firmware_files(BUILT_IN))
    with powered(tmp_path, "host") as device:
        with serial.Serial(device) as earlier:
            earlier.write(b"info\nreading 4")
        with connect(device) as node:
            assert node.ask("reading 1") == "wait 2"
