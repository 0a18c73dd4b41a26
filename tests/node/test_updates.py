import shutil
from contextlib import contextmanager
from dataclasses import replace

import pytest

from gridcast_core.errors import UserError
from gridcast_core.files import write_files
from gridcast_mcu.blob import checksum
from gridcast_mcu.client import connect
from gridcast_mcu.emulator import build, emulate, powered
from gridcast_mcu.model import Shape
from gridcast_mcu.project import firmware_files
from tests.node.helpers import (
    BUILT_IN,
    SIGNAL,
    Board,
    fields,
    integer_blob,
    require_port,
    resealed,
    update_lines,
)

SHAPE = Shape("rnn", (12,), lags=3)
FIRST, SECOND, THIRD = (integer_blob(SHAPE, seed) for seed in (1, 2, 3))
CORRUPT = THIRD[:300] + bytes([THIRD[300] ^ 4]) + THIRD[301:]
ASK = ["reading 10", "reading 20", "reading 30"]
SLOT_BYTES, SEAL_BYTES = 256 * 1024, 12


def overwrite(flash, offset, content):
    with flash.open("r+b") as stream:
        stream.seek(offset)
        stream.write(content)


def test_updates_take_turns_in_the_slots_and_outlast_a_restart(board):
    answers = {board(*ASK)[-1]}
    for blob, slot in (FIRST, "0"), (SECOND, "1"), (THIRD, "0"):
        *acknowledged, _, _, answer = board(*update_lines(blob), *ASK)
        assert set(acknowledged) == {"ok"}
        assert fields(board("info")[0]).items() >= {"checksum": checksum(blob), "slot": slot}.items()
        assert board(*ASK)[-1] == answer
        answers.add(answer)
    assert len(answers) == 4


@pytest.mark.parametrize("earlier", [[], [FIRST], [FIRST, SECOND]], ids=["built in", "slot 0", "slot 1"])
def test_an_update_cut_at_any_line_leaves_the_old_model_answering(board, earlier):
    for blob in earlier:
        board(*update_lines(blob))
    answer, lines = board(*ASK)[-1], update_lines(THIRD)
    for sent in range(len(lines)):
        assert board(*lines[:sent], *ASK)[-1] == answer
        assert board(*ASK)[-1] == answer


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        (update_lines(CORRUPT), "checksum"),
        (update_lines(resealed(THIRD[:4] + b"\3" + THIRD[5:])), "newer"),
        (update_lines(THIRD[:-64]), "size"),
        ([line for line in update_lines(THIRD) if not line.startswith("data 64 ")], "incomplete"),
    ],
    ids=["flipped bit", "newer format", "short", "lost line"],
)
def test_a_bad_update_leaves_the_old_model_answering(board, lines, reason):
    answer = board(*update_lines(FIRST), *ASK)[-1]
    *_, verdict, _, _, after = board(*lines, *ASK)
    assert reason in verdict
    assert after == answer == board(*ASK)[-1]


def test_a_seal_that_was_half_written_does_not_count(board):
    board(*update_lines(FIRST), *update_lines(SECOND))
    seal = board.flash.read_bytes()[SLOT_BYTES : SLOT_BYTES + SEAL_BYTES]
    for written in range(SEAL_BYTES + 1):
        overwrite(board.flash, SLOT_BYTES, seal[:written].ljust(SEAL_BYTES, b"\xff"))
        assert board.running() == checksum(SECOND if written == SEAL_BYTES else FIRST)


def test_decayed_flash_falls_back_to_the_older_slot_and_then_to_the_built_in_model(board):
    board(*update_lines(FIRST), *update_lines(SECOND))
    for slot, left in (1, FIRST), (0, BUILT_IN):
        overwrite(board.flash, slot * SLOT_BYTES + 300, b"decay")
        assert board.running() == checksum(left)
    board(*update_lines(THIRD))
    assert board.running() == checksum(THIRD)


def test_readings_carry_over_only_to_a_model_of_the_same_series(board):
    assert board(*ASK, *update_lines(FIRST), "reading 40")[-1].startswith("forecast")
    for other in replace(SIGNAL, target="pv_kw"), replace(SIGNAL, step_seconds=60):
        assert board(*ASK, *update_lines(integer_blob(SHAPE, signal=other)), "reading 40")[-1] == "wait 2"


def test_newly_flashed_firmware_runs_its_own_model(board, tmp_path):
    board(*update_lines(FIRST))
    write_files(tmp_path / "new", firmware_files(SECOND))
    build(tmp_path / "new", "host")
    flash = shutil.copy(board.flash, tmp_path / "kept")
    assert Board(tmp_path / "new/bin/node", flash).running() == checksum(SECOND)


def test_a_model_beyond_the_ram_that_was_set_aside_is_refused():
    require_port("host")
    with emulate(FIRST, "host", workspace_bytes=SHAPE.ram_bytes) as node:
        with pytest.raises(UserError, match="more RAM"):
            node.push(integer_blob(replace(SHAPE, units=(13,))))
        assert node.info()["checksum"] == checksum(FIRST)


def test_the_emulated_flash_keeps_the_old_model_through_power_cuts(project):
    require_port("qemu")

    @contextmanager
    def restarted():
        with powered(project, "qemu") as device, connect(device) as node:
            yield node

    with restarted() as node:
        node.push(FIRST)
        node.set_cap(1000.5)
        answers = [node.ask(line) for line in ASK]
        assert {node.ask(line) for line in update_lines(SECOND)[:-1]} == {"ok"}
    with restarted() as node:
        assert [node.ask(line) for line in ASK] == answers
        with pytest.raises(UserError, match="checksum"):
            node.push(CORRUPT)
    with restarted() as node:
        assert [node.ask(line) for line in ASK] == answers
        node.push(SECOND)
        node.push(THIRD)
    with restarted() as node:
        assert (node.info()["checksum"], node.status().cap_kw) == (checksum(THIRD), 1000.5)
