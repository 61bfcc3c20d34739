"""Images and where they come from: the catalogue, a user's files, and the cache."""

from importlib.util import find_spec

import lazy_loader

__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _names if not find_spec(f"{__name__}.{name}")]  # no submodules
