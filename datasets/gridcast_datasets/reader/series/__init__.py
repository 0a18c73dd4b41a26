"""From cells to series with a role and a unit, on one regular grid."""
