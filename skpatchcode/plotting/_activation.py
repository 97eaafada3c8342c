"""Where in an image one atom is used."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from .._core.matrices import check_codes
from .._core.parameters import check_int
from .._core.patches import Patches, check_patches
from .._steps.chopper import PatchChopper
from ._axes import Display, add_colorbar, check_one_image, patches_of, show_signed


@dataclass(eq=False, repr=False)
class ActivationMapDisplay(Display):
    """One atom's coefficient at each pixel: the mean over the patches that cover it.

    Parameters
    ----------
    codes : Patches
        The codes of one image, such as ``codes[i]``, on a grid or not.
    atom : int, default=None
        The column of the codes. None means the one that most patches use.

    Attributes
    ----------
    atom_ : int
        The atom that is drawn.
    im_ : AxesImage
        The map, which is zero where there is no patch.
    ax_, figure_ : Axes, Figure
        Its axes and figure.

    Examples
    --------
    >>> from skimage.data import camera, coins
    >>> from skpatchcode import make_codec
    >>> codec = make_codec("threshold", random_state=0).fit([coins()])
    >>> ActivationMapDisplay.from_estimator(codec, camera(), atom=3).im_.get_size()
    (512, 512)
    """

    codes: Patches
    _: KW_ONLY
    atom: int | None = None

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        image: ArrayLike,
        *,
        atom: int | None = None,
        **options: Any,
    ) -> Self:
        """Code an image and draw one atom's map.

        Parameters
        ----------
        estimator : Pipeline or search
            Fitted. It is run as far as its encoder.
        image : array
            One image.
        atom : int, default=None
            None means the one that most patches use.
        **options
            Passed to :meth:`plot`.
        """
        return cls(patches_of(estimator, image, coded=True), atom=atom).plot(**options)

    def plot(
        self, ax: Axes | None = None, *, colorbar: bool = True, **style: Any
    ) -> Self:
        """Draw the map.

        Parameters
        ----------
        ax : Axes, default=None
            None makes a new figure.
        colorbar : bool, default=True
            Whether to add one.
        **style
            Passed to ``imshow``.
        """
        check_one_image("codes", self.codes)
        matrix = check_codes(check_patches(self.codes, self, coded=True).data)
        check_int("atom", self.atom, 0, optional=True)
        uses = np.bincount(matrix.indices, minlength=matrix.shape[1])
        self.atom_ = int(uses.argmax() if self.atom is None else self.atom)
        if self.atom_ >= len(uses):
            raise ValueError(
                f"atom must be from 0 to {len(uses) - 1}; got {self.atom}."
            )

        height, width = self.codes.patch_shape[:2]
        flat_patches = replace(
            self.codes,
            data=np.repeat(matrix[:, [self.atom_]].toarray(), height * width, axis=1),
            patch_shape=(height, width),
            means=None,
            background=None,
            is_coded=False,
        )
        activation = PatchChopper().inverse_transform(flat_patches)[0]
        self.im_ = show_signed(self._use_axes(ax), activation, **style)
        self.ax_.set_title(f"Atom {self.atom_}", fontsize="medium")
        if colorbar:
            add_colorbar(self.ax_, self.im_)
        return self
