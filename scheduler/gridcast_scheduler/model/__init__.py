"""The optimization model: written in Pyomo, compiled once for each shape, and solved by HiGHS."""
