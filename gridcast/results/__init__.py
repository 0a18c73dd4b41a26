"""What the commands return: tables, a summary, and a `save` that writes them with their page."""
