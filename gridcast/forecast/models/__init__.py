"""Everything that turns a series into quantiles, behind the one `Model` interface."""
