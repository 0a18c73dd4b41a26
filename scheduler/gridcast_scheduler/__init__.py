"""Plans for a microgrid: its assets, tariff, optimization model, controller and ageing."""
