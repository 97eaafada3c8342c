"""Cut images into patches, code them sparsely and rebuild them, with scikit-learn."""

import lazy_loader

# The public names are listed in __init__.pyi and imported on first use, so that the
# command line starts without loading scikit-learn.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
# Subpackages stay out of `import *`, where `io` would hide the standard library's.
__all__ = [
    name
    for name in __all__
    if name not in ("base", "interest", "io", "metrics", "plotting")
]
