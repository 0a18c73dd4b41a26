"""One file for each kind of device: its settings, its constraints, its check and its real-time behaviour."""
