"""How a plan allows for what it cannot foresee: modes, caps and reserves, and the worth of what it leaves."""
