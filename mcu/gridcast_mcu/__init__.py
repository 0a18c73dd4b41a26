"""Compact recurrent forecasters on microcontrollers: their format, C sources and serial client."""
