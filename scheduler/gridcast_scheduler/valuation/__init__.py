"""What a plan leaves to the days after it: the price of a peak, and the worth of stored energy."""
