"""From a table of readings to what models read, without looking ahead."""
