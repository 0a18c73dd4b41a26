"""Count a forecast's instructions, code and RAM on rv32imc, the ESP32-C3's instruction set, under QEMU.

    python benchmarks/node_cost.py

The counts are exact, and do not depend on this machine. The weights are torch's initial ones: the kernels'
loops do not depend on them.
"""

import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from gridcast.node.network import CompactNetwork
from gridcast_core.files import write_files
from gridcast_mcu.blob import blob_bytes, pack
from gridcast_mcu.model import SeriesSpec, Shape
from gridcast_mcu.project import firmware_files
from gridcast_mcu.quantise import quantise

SHAPES = [
    Shape("gru", (12,)),
    Shape("rnn", (24, 24)),
    Shape("gru", (24, 24)),
    Shape("lstm", (24, 24)),
    Shape("gru", (29, 17)),
    Shape("gru", (36,) * 4),
    Shape("lstm", (36,) * 4),
]
SIGNAL = SeriesSpec("load_kw", 900, 3, centre=51.3, half_range=48.7, lowest=0.0, highest=246.1)

# With the firmware's own flags. The runtime is linked alone, with the parts of libgcc that it calls.
RULES = """\
include Makefile
RUNTIME = src/model.c src/forecast.c $(wildcard src/kernel_*.c) src/tanh_table.c
count:
	@$(CROSS)gcc $(FLAGS) $(RV32) $(RUNTIME) src/text.c src/builtin.c count.c -lgcc -o count.elf
	@$(QEMU) -icount shift=0 -device loader,file=count.elf,cpu-num=0
sizes: qemu
	@$(CROSS)gcc $(FLAGS) $(RV32) -Wl,--no-gc-sections,--defsym=main=_start $(RUNTIME) -lgcc -o runtime.elf
	@$(CROSS)size runtime.elf bin/node.elf
"""


def blob_of(shape, kernel):
    torch.manual_seed(0)
    network = CompactNetwork(shape, SIGNAL)
    network.head.reset_parameters()
    model = network.to_model()
    return pack(quantise(model) if kernel == "integer" else model)


def make(target, blob):
    counter = Path(__file__).with_name("node_count.c").read_text()
    with TemporaryDirectory() as folder:
        write_files(Path(folder), firmware_files(blob) | {"count.c": counter, "count.mk": RULES})
        command = ["make", "-s", "-f", "count.mk", target]
        return subprocess.check_output(command, cwd=folder, stdin=subprocess.DEVNULL, text=True, timeout=300)


def forecast_cost(shape, kernel):
    """Return a forecast's instructions, and its RAM: workspace, stack, model record, input and output."""
    instructions, stack_and_record = map(int, make("count", blob_of(shape, kernel)).split())
    return instructions, shape.ram_bytes + stack_and_record + 4 * (shape.lags + shape.horizon)


def sizes():
    """Return the bytes of the runtime's code, the firmware's less its model, and the firmware's RAM."""
    blob = blob_of(Shape(), "integer")
    runtime, firmware = (list(map(int, line.split()[:3])) for line in make("sizes", blob).splitlines()[1:])
    return runtime[0], firmware[0] - len(blob), firmware[1] + firmware[2]


def main():
    print("| Network | Multiply-adds | Integer | Each | Float | Blob, integer | Blob, float | RAM |")
    print("|---|" + "--:|" * 7)
    for shape in SHAPES:
        products = [rows * columns for rows, columns in shape.maps]
        work = shape.lags * sum(products[:-2]) + sum(products[-2:])
        (integer, ram), (real, float_ram) = forecast_cost(shape, "integer"), forecast_cost(shape, "float")
        print(
            f"| {shape} | {work:,} | {integer:,} | {integer / work:.2f} | {real:,} | {blob_bytes(shape):,} "
            f"| {blob_bytes(shape, 'float'):,} | {max(ram, float_ram):,} |"
        )
    print("Runtime code {:,}; firmware code {:,}; firmware RAM with its 2 KB stack {:,}".format(*sizes()))


if __name__ == "__main__":
    main()
