"""From a Pyomo model to matrices, and from those to a solution by HiGHS."""
