"""oatlab: a teaching kit for out-of-distribution data augmented training (Lee et al., ICLR 2021).

The names that __init__.pyi lists load on first use, so that `import oatlab.theory` needs no torch.
"""

import lazy_loader

from oatlab import _compat  # noqa: F401  (It serves old module names.)

__version__ = "0.1.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
