"""Each kind of device over one horizon: its constraints, its dynamics, and what it does with no plan."""
