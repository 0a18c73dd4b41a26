"""The page of each command, built from the parts in `gridcast.report`."""
