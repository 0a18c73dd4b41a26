import struct
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from gridcast_core.errors import UserError
from gridcast_mcu.blob import blob_bytes, pack, read_blob, unpack
from gridcast_mcu.model import CELLS, LARGEST, Affine, NodeModel, Shape
from gridcast_mcu.quantise import quantise
from tests.node.helpers import BUILT_IN, SANITIZE, SIGNAL, random_model, resealed

RECENT = Shape("gru", (3,), 2, 2, scaling="recent")
SMALL = [Shape("rnn", (3,), 2), Shape("gru", (5, 4), 3, 2, True), Shape("lstm", (3, 2, 1, 4), 4, 13), RECENT]


@pytest.fixture(scope="module")
def open_in_c(sanitized):
    """Return the C runtime's verdict on each blob."""
    runtime = [
        f"src/{name}.c" for name in ("model", "forecast", "kernel_integer", "kernel_float", "tanh_table")
    ]
    harness = Path(__file__).with_name("open_blobs.c")
    subprocess.run(
        ["cc", *SANITIZE.split(), "-Isrc", harness, *runtime, "-o", "open"], cwd=sanitized, check=True
    )

    def verdicts(blobs):
        framed = b"".join(struct.pack("<I", len(blob)) + blob for blob in blobs)
        run = subprocess.run([sanitized / "open"], input=framed, capture_output=True, timeout=300)
        assert run.returncode == 0, run.stderr.decode()
        lines = run.stdout.decode().splitlines()
        assert len(lines) == len(blobs)
        return lines

    return verdicts


def altered(blob, offset, content):
    return resealed(blob[:offset] + content + blob[offset + len(content) :])


def test_layout_is_the_documented_one():
    maps = [
        Affine(np.int16([[1], [2]]), np.int32([3, 4]), 5),
        Affine(np.int16([[6, 7], [8, 9]]), np.zeros(2), 5),
    ]
    maps += [Affine(np.int16([[10]]), np.int32([11]), 6), Affine(np.int16([[12, 13]]), np.int32([14]), 7)]
    blob = pack(NodeModel(Shape("rnn", (2,), lags=9), SIGNAL, tuple(maps), "integer"))
    assert blob[:28] == b"GCNM\1\0\0\0" + struct.pack("<I8BII", 172, 1, 9, 1, 0, 2, 0, 0, 0, 900, 3)
    assert blob[28:108] == struct.pack("<4f", 50, 50, -150, 250) + b"load_kw".ljust(64, b"\0")
    layers = struct.pack("<3i2h3i4h", 5, 3, 4, 1, 2, 5, 0, 0, 6, 8, 7, 9)
    assert blob[108:-4] == layers + struct.pack("<2i2h2i2h", 6, 11, 10, 0, 7, 14, 12, 13)
    assert blob == resealed(blob)


def test_version_2_puts_the_usual_days_after_the_header():
    model = random_model(RECENT)
    blob = pack(model)
    assert blob[:6] == b"GCNM\2\0"
    assert blob[108:120] == struct.pack("<2fI", 1.5, 0.25, 0b1100000)
    assert blob[120:1272] == model.usual_days.astype("<f4").tobytes()


@pytest.mark.parametrize("shape", [*SMALL, LARGEST], ids=str)
def test_a_model_survives_the_round_trip(shape):
    for model in random_model(shape), quantise(random_model(shape)):
        blob = pack(model)
        back = unpack(blob)
        assert len(blob) == blob_bytes(shape, model.kernel)
        assert (back.shape, back.signal, back.kernel) == (shape, model.signal, model.kernel)
        np.testing.assert_equal((back.maps, back.usual_days), (model.maps, model.usual_days))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a node model"),
        (b"timestamp,load_kw\n" * 20, "not a node model"),
        (BUILT_IN[:-8], "damaged"),
        (BUILT_IN[:500] + b"\xaa" + BUILT_IN[501:], "damaged"),
        (altered(BUILT_IN, 16, b"\x0d"), "damaged"),
        (altered(BUILT_IN, 4, b"\3"), "format 3, newer"),
    ],
    ids=["empty", "csv", "cut", "flipped", "wrong width", "newer"],
)
def test_a_bad_file_is_named(tmp_path, content, message):
    (tmp_path / "model.gcm").write_bytes(content)
    with pytest.raises(UserError, match=rf"model\.gcm.*{message}"):
        read_blob(tmp_path / "model.gcm")


def test_the_runtime_names_each_fault(open_in_c):
    real = pack(random_model(SMALL[0]))
    recent = pack(random_model(RECENT))
    cases = {
        BUILT_IN: "ok",
        BUILT_IN + b"\xff" * 8: "ok",
        altered(BUILT_IN, 0, b"X"): "not a gridcast model",
        altered(BUILT_IN, 4, b"\3"): "newer",
        altered(BUILT_IN, 8, b"\xfc\xff\xff\xff"): "size",
        altered(BUILT_IN + bytes(4), 8, struct.pack("<I", len(BUILT_IN) + 4)): "size",
        altered(BUILT_IN[:-4], 8, struct.pack("<I", len(BUILT_IN) - 4)): "size",
        BUILT_IN[:-1] + bytes([BUILT_IN[-1] ^ 1]): "checksum",
        altered(BUILT_IN, 12, b"\5"): "shape",
        altered(BUILT_IN, 13, b"\x61"): "shape",
        altered(BUILT_IN, 16, b"\x25"): "shape",
        altered(BUILT_IN, 32, struct.pack("<f", 0)): "scaling",
        altered(BUILT_IN, 44, b"two\nlines"): "scaling",
        altered(BUILT_IN, 108, b"\x20"): "weights",
        altered(BUILT_IN, 112, struct.pack("<i", -(2**31))): "weights",
        altered(BUILT_IN, 600, b"\xff\x7f" * 200): "weights",
        altered(real, 124, struct.pack("<f", np.nan)): "weights",
        altered(BUILT_IN, 4, b"\2"): "scaling",
        altered(recent[:200], 8, struct.pack("<I", 200)): "size",
        altered(recent, 108, struct.pack("<f", 0)): "scaling",
        altered(recent, 112, struct.pack("<f", 1.5)): "scaling",
        altered(recent, 120, struct.pack("<f", np.inf)): "scaling",
        altered(recent, 120, struct.pack("<f", np.nan)): "ok",
    }
    for expected, verdict in zip(cases.values(), open_in_c(list(cases)), strict=True):
        assert expected in verdict


def test_no_truncated_or_bit_flipped_blob_opens(open_in_c):
    blob = pack(quantise(random_model(SMALL[1])))
    cut = [blob[:size] for size in range(len(blob))]
    flipped = [blob[:at] + bytes([blob[at] ^ 1 << at % 8]) + blob[at + 1 :] for at in range(len(blob))]
    assert "ok" not in open_in_c(cut + flipped)


def test_both_parsers_survive_random_blobs_with_valid_checksums(open_in_c):
    rng = np.random.default_rng(0)
    seeds = [pack(form(random_model(shape))) for shape in SMALL for form in (quantise, replace)]
    blobs = []
    for _ in range(4000):
        blob = bytearray(seeds[rng.integers(len(seeds))])
        for at in rng.integers(0, rng.choice([44, 130, len(blob)]), rng.integers(1, 5)):
            blob[at] = rng.choice([0, 1, 0x7F, 0x80, 0xFF, rng.integers(256)])
        if rng.random() < 0.2:
            blob = blob[: rng.integers(12, len(blob))]
            blob[8:12] = struct.pack("<I", len(blob))
        blobs.append(resealed(blob))
    verdicts = open_in_c(blobs + [rng.bytes(size) for size in range(300)])
    assert verdicts.count("ok") > 300, "the kernels were hardly reached"
    for blob, verdict in zip(blobs, verdicts, strict=False):
        try:
            unpack(blob)
        except UserError:
            assert verdict != "ok"


@pytest.mark.parametrize("cell", CELLS)
def test_the_largest_weights_that_open_cannot_overflow(open_in_c, cell):
    shape = Shape(cell, (36, 36), lags=96, time_of_day=True)
    blobs = []
    for sign in 1, -1:
        maps = [
            Affine(np.full((rows, columns), sign * (65535 // columns)), np.full(rows, sign * 2**28), 3)
            for rows, columns in shape.maps
        ]
        blobs.append(pack(NodeModel(shape, SIGNAL, tuple(maps), "integer")))
    assert open_in_c(blobs) == ["ok", "ok"]
