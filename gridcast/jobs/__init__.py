"""One module for each thing that a user asks of a site. `gridcast` exports their functions."""
