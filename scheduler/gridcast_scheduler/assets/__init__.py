"""One file for each kind of device: its settings, its check, its state and its real-time behaviour."""
