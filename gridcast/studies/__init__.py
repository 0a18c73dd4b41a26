"""Replays of real days and whole-life studies. They take forecasts and readings, and run what `plan` runs."""
