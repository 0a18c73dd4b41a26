"""Forecasts, battery plans and life studies for building microgrids.

`__init__.pyi` lists the public names. Each is imported on first use, so that scheduling never loads torch.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
