"""What sits above any model: blending, calibration, limits and scenarios."""
