"""Meter, price and weather data: reading it, judging it, and public and simulated sites."""
