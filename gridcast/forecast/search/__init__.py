"""Searches for a network's settings and architecture, by the optimizers of `gridcast.tuning`."""
