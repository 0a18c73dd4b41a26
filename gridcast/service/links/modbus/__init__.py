"""Modbus TCP, by a declared register map or by SunSpec's models. Neither has been tried on hardware."""
