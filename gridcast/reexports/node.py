"""The public names that load pyserial, kept apart so that a controller starts without it."""

from gridcast_mcu.emulator import emulate as emulate
