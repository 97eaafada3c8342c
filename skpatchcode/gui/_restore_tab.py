"""Denoising and inpainting, of an image's own damage or of damage that is added."""

from functools import partial

import numpy as np
from nicegui import ui

from .. import SparseDenoiser, SparseInpainter
from .._core.levels import white_level
from ..io import save_images
from ..metrics import psnr
from ..plotting import to_picture
from ._image_tab import ImageTab, ImageView
from ._pictures import Png
from ._widgets import ControlGroup, Values, button

_HOLES = {"random": "Random", "nan": "NaN", "black": "Black", "white": "White"}


class RestoreTab(ImageTab):
    """Restores one image."""

    heading, stage, titles = "Restoration", "Restoring", ("Damaged", "Restored")

    def _add_controls(self, form: ControlGroup) -> list[ui.button]:
        form.toggle("task", "Task", {"denoise": "Denoise", "inpaint": "Inpaint"})
        with form.only_for("task", "denoise"):
            kinds = {"added": "Added", "own": "The image's own"}
            form.toggle(
                "noise", "Noise", kinds, "Either way, the denoiser measures it."
            )
            with form.only_for("noise", "added"):
                form.level("deviation", "Standard deviation", 0.1)
            form.switch("refine", "Group similar patches", value=True)
        with form.only_for("task", "inpaint"):
            form.toggle("holes", "Missing pixels", _HOLES, "NaN is always missing.")
            with form.only_for("holes", "random"):
                form.slider("share", "Share missing", 0.5, (0.01, 0.99), step=0.01)
        with ui.element().classes("pair"):
            return [
                button(f"Save {x}", "download", partial(self._save, f"restored{x}"))
                for x in (".png", ".tif")
            ]

    @staticmethod
    def _view(image: np.ndarray, values: Values) -> ImageView:
        damaged = _damage(image, values)
        if values["task"] == "denoise":
            denoiser = SparseDenoiser(refine=values["refine"], random_state=0)
            (restored,) = denoiser.fit_transform([damaged])
            before = f"measured noise {denoiser.sigma_:.3g}"
        else:
            (restored,) = SparseInpainter(random_state=0).fit_transform([damaged])
            before = f"{np.isnan(damaged).mean():.1%} missing"
        after = ""
        if values.keys() & {"deviation", "share"}:  # The clean image is known.
            after = f"PSNR {psnr([image], [restored]):.2f} dB"
        pictures = [
            (Png(to_picture(damaged, like=image)), before),
            (Png(to_picture(restored, like=image)), after),
        ]
        dtype = image.dtype if image.dtype.kind in "iu" else None
        write = partial(save_images, images=[restored], dtype=dtype)
        return ImageView(image.shape, pictures, write=write)


def _damage(image: np.ndarray, values: Values) -> np.ndarray:
    """Return the image with any noise added, and with NaN for its missing pixels."""
    random, holes = np.random.default_rng(0), values.get("holes")
    if "deviation" in values:
        return image + random.normal(0, values["deviation"], image.shape)
    if holes == "random":
        missing = random.random(image.shape[:2]) < values["share"]
    elif holes in ("black", "white"):
        level = 0 if holes == "black" else white_level([image])
        missing = np.atleast_3d(image == level).all(axis=2)
    else:
        return image
    damaged = image.astype(float)
    damaged[missing] = np.nan
    return damaged
