"""Links to meters and devices: one file for each protocol, behind `base.Link`."""
