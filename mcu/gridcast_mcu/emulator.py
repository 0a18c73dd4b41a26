"""The firmware, built and running on this machine: natively, or under QEMU on the ESP32-C3's instructions."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from gridcast_core.errors import UserError
from gridcast_core.files import write_files
from gridcast_mcu.client import Node, connect
from gridcast_mcu.project import firmware_files

Port = Literal["host", "qemu"]
TOOLS: dict[Port, tuple[str, ...]] = {
    "host": ("make", "cc"),
    "qemu": ("make", "riscv64-unknown-elf-gcc", "qemu-system-riscv32"),
}


def missing_tools(port: Port) -> list[str]:
    """Return what must be installed before this port can run here."""
    if os.name != "posix":
        return ["Linux or macOS"]
    return [tool for tool in TOOLS[port] if not shutil.which(tool)]


def build(folder: Path, port: Port) -> None:
    """Compile the C project in `folder`."""
    if missing := missing_tools(port):
        raise UserError(f"The {port} port needs {' and '.join(missing)}. docs/nodes.md lists the packages.")
    made = subprocess.run(["make", "-s", port], cwd=folder, capture_output=True, text=True, errors="replace")
    if made.returncode:
        raise UserError(f"The firmware's {port} port does not build here:\n{made.stderr.strip()}")


@contextmanager
def powered(folder: Path, port: Port) -> Iterator[str]:
    """Run a C project, and yield its serial device. Leaving cuts the power; its flash lasts in `folder`."""
    build(folder, port)
    import pty
    import tty

    node_end, host_end = pty.openpty()
    tty.setraw(host_end)
    process = subprocess.Popen(
        ["make", "-s", f"run-{port}"],
        cwd=folder,
        stdin=node_end,
        stdout=node_end,
        stderr=subprocess.DEVNULL,
    )
    os.close(node_end)
    try:
        yield os.ttyname(host_end)
    finally:
        process.terminate()  # make passes this on, and waits
        process.wait()
        os.close(host_end)


@contextmanager
def emulate(blob: bytes, port: Port = "qemu", workspace_bytes: int | None = None) -> Iterator[Node]:
    """Yield a fresh node with this model built in."""
    with TemporaryDirectory(prefix="gridcast-node-") as folder:
        write_files(Path(folder), firmware_files(blob, workspace_bytes))
        with powered(Path(folder), port) as device, connect(device) as node:
            yield node
