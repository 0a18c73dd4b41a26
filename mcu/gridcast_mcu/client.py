"""The host's end of the node's serial protocol."""

import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pandas as pd
import serial

from gridcast_core.errors import UserError
from gridcast_core.progress import track
from gridcast_mcu.blob import checksum
from gridcast_mcu.model import Array

PROTOCOL_VERSION = 1
BAUD = 115_200
DATA_BYTES = 64
PATIENCE_SECONDS = 20.0
"""Longer than a board takes to start, or to erase a slot."""
POLL_SECONDS = 0.5
FORGET_LINE = "\x03"


class Node:
    """A node on an open port. Each call sends a line and waits for the reply."""

    def __init__(self, link: serial.Serial, patience_seconds: float = PATIENCE_SECONDS) -> None:
        self._link, self.patience_seconds = link, patience_seconds
        self._received = b""
        self._greet()
        if (protocol := self.info()["protocol"]) != str(PROTOCOL_VERSION):
            raise UserError(f"{self} speaks protocol {protocol}, newer than this gridcast. Upgrade gridcast.")

    def __str__(self) -> str:
        return f"The node on {self._link.port}"

    def ask(self, line: str) -> str:
        """Return the node's reply to one line, even if that is an error."""
        self._send(line)
        reply = self._read_line(time.monotonic() + self.patience_seconds)
        if reply is None:
            raise UserError(f"{self} stopped answering. Check its power and cable, and try again.")
        return reply

    def info(self) -> dict[str, str]:
        """Describe the model in force: its `target`, `checksum`, `slot` and shape."""
        fields, _, target = self._demand("info", "info").partition(" target=")
        return dict(field.partition("=")[::2] for field in fields.split()[1:]) | {"target": target}

    def clear(self) -> None:
        """Make the node forget its readings."""
        self._demand("clear", "ok")

    def reading(self, value: float, start: pd.Timestamp | None = None) -> Array | None:
        """Send the reading of the interval that began at `start`, NaN if it is missing.

        Return the forecasts, or None while the node waits for more readings.
        """
        largest = float(np.finfo(np.float32).max)
        number = np.float32(np.clip(value, -largest, largest))
        clock = "" if start is None else start.isoformat(timespec="seconds").partition("T")[2]
        words = self._demand(f"reading {number:.9g} {clock}", "forecast", "wait").split()
        if words[0] == "wait":
            return None
        try:
            return np.array([word for word in words[1:] if word not in ("held", "saturated")], np.float32)
        except ValueError:
            raise UserError(f"{self} sent a garbled forecast. Check its cable, and try again.") from None

    def stream(self, readings: pd.Series) -> Array:
        """Clear the node, and return its answer to each reading, [reading, step], with NaN while it waits."""
        forecasts = np.full((len(readings), int(self.info()["horizon"])), np.nan, np.float32)
        self.clear()
        for row in track(range(len(readings)), "Streaming readings"):
            answer = self.reading(readings.iloc[row], readings.index[row])
            if answer is not None and len(answer) == forecasts.shape[1]:
                forecasts[row] = answer
        return forecasts

    def push(self, blob: bytes) -> None:
        """Replace the node's model. If this fails at any point, the old one goes on answering."""
        self._demand(f"begin {len(blob)}", "ok")
        for offset in track(range(0, len(blob), DATA_BYTES), "Sending the model"):
            self._demand(f"data {offset} {blob[offset : offset + DATA_BYTES].hex()}", "ok")
        self._demand("commit", "ok")
        if self.info()["checksum"] != checksum(blob):
            raise UserError(f"{self} took the model but is not running it. Push it again.")

    def _demand(self, line: str, *expected: str) -> str:
        reply = self.ask(line)
        if reply.partition(" ")[0] not in expected:
            cause = "it has restarted" if "ready gridcast" in reply else repr(reply.removeprefix("error "))
            raise UserError(f"{self} did not take `{line.split()[0]}`: {cause}. It keeps its model.")
        return reply

    def _greet(self) -> None:
        """Get in step. Opening a port restarts many boards, which then print a boot log and miss lines."""
        deadline = time.monotonic() + self.patience_seconds
        while time.monotonic() < deadline:
            # The node answers in order, so nothing is left to read after this word's echo.
            word = secrets.token_hex(4)
            self._send(f"{FORGET_LINE}ping {word}")
            retry = time.monotonic() + 2 * POLL_SECONDS
            while (reply := self._read_line(retry)) is not None:
                if reply.endswith(f"pong {word}"):
                    return
        raise UserError(
            f"No gridcast node answers on {self._link.port}. Check the port, the baud rate "
            f"({self._link.baudrate}), and that the firmware is flashed."
        )

    def _send(self, line: str) -> None:
        self._link.write(f"{line}\n".encode())

    def _read_line(self, deadline: float) -> str | None:
        while b"\n" not in self._received:
            if time.monotonic() > deadline:
                return None
            self._received += self._link.read(self._link.in_waiting or 1)
        line, _, self._received = self._received.partition(b"\n")
        return line.decode(errors="replace").removesuffix("\r")


@contextmanager
def connect(port: str, baud: int = BAUD, patience_seconds: float = PATIENCE_SECONDS) -> Iterator[Node]:
    """Open a serial device, or one of pyserial's addresses such as socket://127.0.0.1:5555."""
    try:
        link = serial.serial_for_url(
            port, baud, timeout=POLL_SECONDS, write_timeout=patience_seconds, exclusive=True
        )
    except (OSError, ValueError) as error:
        raise UserError(
            f"Cannot open {port} ({error}). Close any terminal that uses it; "
            "`python -m serial.tools.list_ports` lists the ports."
        ) from error
    try:
        with link:
            yield Node(link, patience_seconds)
    except OSError as error:
        raise UserError(f"The link to {port} broke ({error}). Reconnect the node, and try again.") from error
