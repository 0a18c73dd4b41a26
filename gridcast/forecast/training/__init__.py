"""Gradient training of the networks, and the searches that run inside one fit."""
