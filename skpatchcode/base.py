"""What an encoder of your own is made from."""

from ._solvers.atoms import Atoms
from ._solvers.coder import Coder, Encoding
from ._steps.codec import ENCODERS
from ._steps.encoders.base import Encoder

__all__ = ["ENCODERS", "Atoms", "Coder", "Encoder", "Encoding"]
