# The host and QEMU ports. README.md covers ESP-IDF and Arduino.
CROSS ?= riscv64-unknown-elf-
XTENSA ?= xtensa-lx106-elf-
SERIAL ?= stdio

SOURCES = $(wildcard src/*.c)
HEADERS = $(wildcard src/*.h)
# With no fused multiply-add, every processor gives the same bits. These follow CFLAGS, and so outrank them.
FLOATS = -ffp-contract=off -fno-fast-math
FLAGS = -std=c99 -Os -Wall -Wextra -Werror -Isrc
RV32 = -march=rv32imc -mabi=ilp32 -ffreestanding -nostdlib -ffunction-sections -fdata-sections \
	-Wl,--gc-sections -T ports/qemu.ld ports/qemu_start.S
QEMU = qemu-system-riscv32 -M virt -bios none -display none -monitor none -nic none \
	-cpu rv32,a=false,f=false,d=false,h=false -serial $(SERIAL)

.PHONY: host qemu xtensa run-host run-qemu clean
host: bin/node
qemu: bin/node.elf bin/qemu.flash
xtensa: bin/xtensa.o

bin/node: $(SOURCES) $(HEADERS) ports/host.c
	mkdir -p bin
	$(CC) $(FLAGS) $(CFLAGS) $(FLOATS) $(SOURCES) ports/host.c -o $@

bin/node.elf: $(SOURCES) $(HEADERS) $(wildcard ports/qemu*)
	mkdir -p bin
	$(CROSS)gcc $(FLAGS) $(FLOATS) $(RV32) $(SOURCES) ports/qemu.c -lgcc -o $@

# All but a port, for the classic ESP32's family of processors. Nothing here can run it.
bin/xtensa.o: $(SOURCES) $(HEADERS)
	mkdir -p bin
	$(XTENSA)gcc $(FLAGS) $(FLOATS) -ffreestanding -nostdlib -r $(SOURCES) -lgcc -o $@

bin/qemu.flash:
	mkdir -p bin
	dd if=/dev/null of=$@ bs=1048576 seek=32 2>/dev/null

run-host: host
	@exec bin/node bin/host.flash

run-qemu: qemu
	@exec $(QEMU) -drive if=pflash,unit=1,format=raw,file=bin/qemu.flash \
		-device loader,file=bin/node.elf,cpu-num=0

clean:
	rm -rf bin
