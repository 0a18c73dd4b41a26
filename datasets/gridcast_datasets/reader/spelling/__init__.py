"""How dates, numbers and headers are spelt."""
