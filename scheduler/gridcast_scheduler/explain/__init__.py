"""What a plan says about itself: its reasons, the cost of its limits, and why a day is impossible."""
