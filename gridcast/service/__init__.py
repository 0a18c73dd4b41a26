"""`gridcast serve`: the closed loop on a live site."""
