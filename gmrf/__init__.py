"""Gaussian Markov random fields on graphs.

Names load on first use, so that `import gmrf` and `gmrf --help` stay instant. `__init__.pyi` lists them.
"""

import lazy_loader

__getattr__, _, __all__ = lazy_loader.attach_stub(__name__, __file__)
# It needs an extra, which `help(gmrf)` must not; and `from gmrf import *` would hide PyTorch itself.
__all__.remove("torch")


def __dir__() -> list[str]:
    return list(__all__)
