"""Resampling tests for phylogenies, on the engine of fwerbayes."""

import lazy_loader

from fwerbayes import __version__ as __version__

# The public names are listed in __init__.pyi. Each one's module is loaded at its first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
