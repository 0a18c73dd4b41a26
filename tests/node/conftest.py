import shutil
import subprocess

import pytest

from gridcast_core.files import write_files
from gridcast_mcu.emulator import missing_tools
from gridcast_mcu.project import firmware_files
from tests.node.helpers import BUILT_IN, SANITIZE, Board, require_port


@pytest.fixture(scope="session")
def sanitized(tmp_path_factory):
    """The C project, with its host port built under the address and undefined-behaviour sanitizers."""
    require_port("host")
    folder = tmp_path_factory.mktemp("firmware")
    write_files(folder, firmware_files(BUILT_IN))
    strict = "-Wpedantic -Wshadow -Wconversion"
    subprocess.run(["make", "-s", "host", f"CFLAGS={SANITIZE} {strict}"], cwd=folder, check=True)
    if not missing_tools("qemu"):
        subprocess.run(["make", "-s", "bin/node.elf"], cwd=folder, check=True)
    return folder


@pytest.fixture
def project(sanitized, tmp_path):
    """A copy of it, already built, with a flash of its own."""
    return shutil.copytree(sanitized, tmp_path / "project")


@pytest.fixture
def board(sanitized, tmp_path):
    return Board(sanitized / "bin/node", tmp_path / "flash")
