"""What a controller makes of a plan, on the flows that came or on scenarios."""
