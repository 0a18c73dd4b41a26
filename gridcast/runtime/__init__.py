"""A site in operation: its state, its forecasts, and the loop that plans and controls it."""
