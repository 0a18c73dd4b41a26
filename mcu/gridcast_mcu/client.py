"""The host's end of the node's serial protocol."""

import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import cast

import numpy as np
import pandas as pd
import serial

from gridcast_core.errors import UserError
from gridcast_core.progress import track
from gridcast_mcu.blob import checksum, format_version, unpack
from gridcast_mcu.model import Array
from gridcast_mcu.plausible import as_float32
from gridcast_mcu.status import NodeStatus, parse_status, reply_fields

PROTOCOL_VERSION = 1
BAUD = 115_200
DATA_BYTES = 64
PATIENCE_SECONDS = 20.0
"""Longer than a board takes to start, or to erase a slot."""
POLL_SECONDS = 0.5
FORGET_LINE = "\x03"
FLAGS = ("held", "saturated", "peak")
CATCH_UP_READINGS = 192
"""Twice the longest window. They take a few seconds to send."""


class Node:
    """A node on an open port. Each call sends a line and waits for the reply."""

    def __init__(self, link: serial.Serial, patience_seconds: float = PATIENCE_SECONDS) -> None:
        self._link, self.patience_seconds = link, patience_seconds
        self._received = b""
        self._greet()
        info = self.info()
        self._newest_format = int(info.get("newest_format", 1))
        if (protocol := info["protocol"]) != str(PROTOCOL_VERSION):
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
        return reply_fields(fields) | {"target": target}

    def clear(self) -> None:
        """Make the node forget its readings, and what it has learnt from them."""
        self._demand("clear", "ok")

    @property
    def can_warn(self) -> bool:
        """False for the firmware of gridcast 0.1.0, which has no clock, cap or status."""
        return self._newest_format > 1

    def set_time(self, now: pd.Timestamp) -> None:
        """Set the node's clock. Give the site's own time zone, and repeat it often: a reset loses it."""
        self._demand_of_warner(f"time {now.isoformat(timespec='seconds')}", "ok")

    def set_cap(self, cap_kw: float | None, interval_minutes: int = 15) -> None:
        """Say which mean power over a billing interval to warn of. None or infinity turns the warning off."""
        off = cap_kw is None or cap_kw == np.inf
        self._demand_of_warner("cap off" if off else f"cap {cap_kw:.9g} {interval_minutes:g}", "ok")

    def set_pulses(self, pulses_per_kwh: int) -> None:
        """Say what a meter on the node's input counts, or 0 for none. It stands in for absent readings."""
        self._demand_of_warner(f"pulses {pulses_per_kwh:d}", "ok")

    def status(self) -> NodeStatus:
        """Return the latest forecast and warning."""
        reply = self._demand_of_warner("status", "status")
        try:
            return parse_status(reply)
        except (KeyError, ValueError):
            raise UserError(f"{self} sent a garbled status. Check its cable, and try again.") from None

    def catch_up(self, readings: pd.Series) -> NodeStatus:
        """Send those of the latest readings that the node lacks, and return its status.

        `readings` holds the mean of each finished step, indexed by its start in the site's time zone.
        """
        newest = self.status().newest
        for start, value in readings.dropna().tail(CATCH_UP_READINGS).items():
            start = cast(pd.Timestamp, start)
            if newest is None or start.timestamp() > newest.timestamp():
                # The node's own meter may have been quicker.
                self._demand(self._reading_line(value, start), "forecast", "wait", "error that step already")
        return self.status()

    def reading(self, value: float, start: pd.Timestamp | None = None) -> Array | None:
        """Send the reading of the interval that began at `start`, NaN if it is missing.

        Return the median of each step ahead, or None while the node waits for more readings.
        """
        words = self._demand(self._reading_line(value, start), "forecast", "wait").split()
        if words[0] == "wait":
            return None
        try:
            return np.array([word for word in words[1:] if word not in FLAGS], np.float32)
        except ValueError:
            raise UserError(f"{self} sent a garbled forecast. Check its cable, and try again.") from None

    def stream(self, readings: pd.Series) -> Array:
        """Clear the node, and return its answer to each reading, [reading, step], with NaN while it waits."""
        return self.stream_quantiles(readings, upper=False)[..., 0]

    def stream_quantiles(self, readings: pd.Series, upper: bool = True) -> Array:
        """The same as [reading, step, quantile]. Unless `upper` is asked for, the median stands for both."""
        forecasts = np.full((len(readings), int(self.info()["horizon"]), 2), np.nan, np.float32)
        self.clear()
        for row in track(range(len(readings)), "Streaming readings"):
            answer = self.reading(readings.iloc[row], readings.index[row])
            if answer is not None and len(answer) == forecasts.shape[1]:
                forecasts[row, :, 0], forecasts[row, :, 1] = answer, self.status().upper if upper else answer
        return forecasts

    def require_same_feed(self, blob: bytes) -> None:
        """Refuse a model that needs other readings than the node gets now. It is most likely another's."""
        model, info = unpack(blob), self.info()
        signal = model.signal
        if (info["target"], int(info["step_seconds"])) != (signal.target, signal.step_seconds):
            raise UserError(
                f"{self} forecasts {info['target']} every {info['step_seconds']} s, but the model is for "
                f"{signal.target} every {signal.step_seconds} s. Check the port, or push with --force."
            )
        if model.shape.time_of_day and info["time_of_day"] == "0":
            raise UserError(
                "The model needs the time with its readings, which the node's present one does not. "
                "See that whatever feeds the node sends it, and then push with --force."
            )

    def push(self, blob: bytes) -> None:
        """Replace the node's model. If this fails at any point, the old one goes on answering."""
        if not self.can_warn and format_version(unpack(blob).shape) > self._newest_format:
            raise UserError(
                f"{self} has firmware that is too old for this model. Flash the export's firmware once, "
                "or export with --scaling fixed."
            )
        self._demand(f"begin {len(blob)}", "ok")
        for offset in track(range(0, len(blob), DATA_BYTES), "Sending the model"):
            self._demand(f"data {offset} {blob[offset : offset + DATA_BYTES].hex()}", "ok")
        self._demand("commit", "ok")
        if self.info()["checksum"] != checksum(blob):
            raise UserError(f"{self} took the model but is not running it. Push it again.")

    def _reading_line(self, value: float, start: pd.Timestamp | None) -> str:
        stamp = "" if start is None else start.isoformat(timespec="seconds")
        number = as_float32(np.asarray(value, float))
        return f"reading {number:.9g} {stamp if self.can_warn else stamp.partition('T')[2]}"

    def _demand_of_warner(self, line: str, expected: str) -> str:
        if not self.can_warn:
            raise UserError(f"{self} has firmware that is too old to warn of peaks. Flash a new export's.")
        return self._demand(line, expected)

    def _demand(self, line: str, *expected: str) -> str:
        reply = self.ask(line)
        if not f"{reply} ".startswith(tuple(f"{start} " for start in expected)):
            cause = "it has restarted" if "ready gridcast" in reply else repr(reply.removeprefix("error "))
            raise UserError(f"{self} did not take `{line.split()[0]}`: {cause}. It keeps its model.")
        return reply

    def _greet(self) -> None:
        """Get in step. A board that is starting prints a boot log, and misses lines."""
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
        with self._broken_link_explained():
            self._link.write(f"{line}\n".encode())

    def _read_line(self, deadline: float) -> str | None:
        while b"\n" not in self._received:
            if time.monotonic() > deadline:
                return None
            with self._broken_link_explained():
                self._received += self._link.read(self._link.in_waiting or 1)
        line, _, self._received = self._received.partition(b"\n")
        return line.decode(errors="replace").removesuffix("\r")

    @contextmanager
    def _broken_link_explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise UserError(
                f"The link to {self._link.port} broke ({error}). Reconnect the node, and try again."
            ) from error


@contextmanager
def connect(port: str, baud: int = BAUD, patience_seconds: float = PATIENCE_SECONDS) -> Iterator[Node]:
    """Open a serial device, or one of pyserial's addresses such as socket://127.0.0.1:5555.

    The board is not reset. After any UserError from the node, connect again to get back in step.
    """
    try:
        link = serial.serial_for_url(
            port, baud, timeout=POLL_SECONDS, write_timeout=patience_seconds, exclusive=True
        )
    except (OSError, ValueError) as error:
        raise UserError(
            f"Cannot open {port} ({error}). Stop any terminal or service that uses it; "
            "`python -m serial.tools.list_ports` lists the ports."
        ) from error
    with link:
        # An ESP32 board resets while RTS is on and DTR is off. A port opens with both on, and closing it may
        # drop them in either order, so they are dropped here, RTS first. Setting them before opening would
        # drop DTR first.
        with suppress(OSError):  # a pseudo-terminal has no such lines
            link.rts = False
            link.dtr = False
        yield Node(link, patience_seconds)
