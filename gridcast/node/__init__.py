"""Training, searching and verifying the compact network that a building node runs."""
