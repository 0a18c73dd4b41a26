"""Forecasts, battery plans and life studies for building microgrids."""
