"""Count a forecast's instructions, code and RAM on rv32imc, the ESP32-C3's instruction set, under QEMU.

    python benchmarks/node_cost.py

The counts are exact, and do not depend on this machine. The weights are torch's initial ones: the kernels'
loops do not depend on them.
"""

import subprocess
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from gridcast.node.network import CompactNetwork
from gridcast.node.settings import NodeSettings
from gridcast_core.files import write_files
from gridcast_mcu.blob import blob_bytes, pack
from gridcast_mcu.model import USUAL_DAYS, USUAL_SLOTS, SeriesSpec, Shape
from gridcast_mcu.project import firmware_files
from gridcast_mcu.quantise import quantise

DEFAULT = NodeSettings().shape
SHAPES = [
    DEFAULT,
    replace(DEFAULT, horizon=16),
    replace(DEFAULT, units=(12,)),
    replace(DEFAULT, cell="lstm", units=(36,) * 4),
    Shape("rnn", (24, 24)),
    Shape("gru", (24, 24)),
    Shape("lstm", (24, 24)),
]
SIGNAL = SeriesSpec(
    "load_kw", 900, 3, centre=51.3, half_range=48.7, lowest=0.0, highest=246.1, least_scale=1.3
)
USUAL = np.random.default_rng(0).uniform(10, 90, (USUAL_DAYS, USUAL_SLOTS))

# With the firmware's own flags. The runtime is linked alone, with the parts of libgcc that it calls.
RULES = """\
include Makefile
RUNTIME = src/model.c src/forecast.c $(wildcard src/kernel_*.c) src/tanh_table.c
count:
	@$(CROSS)gcc $(FLAGS) $(FLOATS) $(RV32) \\
		$(RUNTIME) src/plausible.c src/calibration.c src/text.c src/builtin.c count.c -lgcc -o count.elf
	@$(QEMU) -icount shift=0 -device loader,file=count.elf,cpu-num=0
runtime_size:
	@$(CROSS)gcc $(FLAGS) $(FLOATS) $(RV32) -Wl,--no-gc-sections,--defsym=main=_start \
		$(RUNTIME) -lgcc -o runtime.elf
	@$(CROSS)size runtime.elf
firmware_size: qemu
	@$(CROSS)size bin/node.elf
"""


def blob_of(shape, kernel):
    torch.manual_seed(0)
    network = CompactNetwork(shape)
    network.head.reset_parameters()
    model = network.to_model(SIGNAL, USUAL)
    return pack(quantise(model) if kernel == "integer" else model)


def make(target, blob):
    counter = Path(__file__).with_name("node_count.c").read_text()
    with TemporaryDirectory() as folder:
        write_files(Path(folder), firmware_files(blob) | {"count.c": counter, "count.mk": RULES})
        command = ["make", "-s", "-f", "count.mk", target]
        return subprocess.check_output(command, cwd=folder, stdin=subprocess.DEVNULL, text=True, timeout=300)


def forecast_cost(shape, kernel):
    """Return a forecast's instructions, and its RAM: workspace, stack, record, inputs and outputs."""
    instructions, stack_and_record = map(int, make("count", blob_of(shape, kernel)).split())
    floats = shape.lags + 2 * shape.horizon + USUAL.size * shape.recent
    return instructions, shape.ram_bytes + stack_and_record + 4 * floats


def section_bytes(target):
    """Return the text, data and bss of a build with the default model."""
    return [int(size) for size in make(target, blob_of(DEFAULT, "integer")).splitlines()[1].split()[:3]]


def runtime_bytes():
    return section_bytes("runtime_size")[0]


def main():
    print("| Network | Scaling | Steps | Multiply-adds | Integer | Each | Float | Blob | Float blob | RAM |")
    print("|---|---|" + "--:|" * 8)
    for shape in SHAPES:
        products = [rows * columns for rows, columns in shape.maps]
        work = shape.positions * sum(products[:-2]) + shape.answering * sum(products[-2:])
        (integer, ram), (real, float_ram) = forecast_cost(shape, "integer"), forecast_cost(shape, "float")
        print(
            f"| {shape} | {shape.scaling} | {shape.horizon} | {work:,} | {integer:,} | {integer / work:.2f} "
            f"| {real:,} | {blob_bytes(shape):,} | {blob_bytes(shape, 'float'):,} "
            f"| {max(ram, float_ram):,} |"
        )
    text, data, bss = section_bytes("firmware_size")
    print(f"Runtime code {runtime_bytes():,}; firmware code {text - blob_bytes(DEFAULT):,}")
    print(f"Firmware RAM with its 2 KB stack {data + bss:,}")


if __name__ == "__main__":
    main()
