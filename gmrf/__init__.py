"""Gaussian Markov random fields on graphs.

Names load on first use, so that `import gmrf` and `gmrf --help` stay instant. `__init__.pyi` lists them.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
