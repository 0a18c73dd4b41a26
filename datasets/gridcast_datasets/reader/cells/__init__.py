"""From a file to a table of cells, with one row for each interval."""
