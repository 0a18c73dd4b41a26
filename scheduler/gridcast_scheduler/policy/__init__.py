"""How a plan allows for what it cannot foresee. `base.py` has the protocol, and each policy has a file."""
