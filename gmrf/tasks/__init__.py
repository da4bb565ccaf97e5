"""Link prediction, and the classification of whole graphs. Names load on first use, from `__init__.pyi`."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
