"""From cells to instants and intervals."""
