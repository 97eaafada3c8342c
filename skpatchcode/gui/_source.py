"""Where the images come from, and how to read them."""

import shutil
import warnings
import weakref
from dataclasses import dataclass, field
from functools import cached_property
from importlib.resources import files
from pathlib import Path
from tempfile import mkdtemp

import numpy as np

from ..io import Images, load_dataset, load_images
from ..metrics import data_range
from ._widgets import Values

#: Colour photographs that come with scikit-image.
PHOTOGRAPHS = [
    "astronaut.png",
    "chelsea.png",
    "coffee.png",
    "rocket.jpg",
    "motorcycle_left.png",
    "ihc.png",
]


class Upload:
    """A folder for uploaded files, which lasts as long as a source refers to it."""

    def __init__(self, scratch: Path, names: list[str]) -> None:
        self.folder, self.names = Path(mkdtemp(dir=scratch)), names
        weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)


@dataclass(frozen=True)
class Source:
    """A path, or None for the photographs, with options for ``load_images``."""

    path: Path | None = None
    options: Values = field(default_factory=dict)
    upload: Upload | None = None
    is_transposed: bool = False

    @property
    def title(self) -> str:
        """The file's name, with the variable's."""
        if self.upload and len(self.upload.names) > 1:
            return "Uploaded pictures"
        name = "Bundled photographs" if self.path is None else self.path.name
        variable = self.options.get("variable")
        return f"{name}: {variable}" if variable else name


@dataclass(frozen=True, eq=False)
class Data:
    """The images of a source, with a name for each and the range of their values."""

    source: Source
    images: Images
    names: list[str]
    data_range: float

    @cached_property
    def codable(self) -> Images:
        """The images with 0 for their missing pixels, since a codec takes no NaN."""
        if not any(np.isnan(image).any() for image in self.images):
            return self.images
        return [np.where(np.isnan(image), 0, image) for image in self.images]


def read(source: Source) -> Data:
    """Load a source, and warn of uploaded files that gave no image."""
    images: Images
    if source.path is None:
        images, names = photographs(**source.options), PHOTOGRAPHS
    else:
        images, _, names = load_dataset(source.path, False, **source.options)
    if source.upload and (others := sorted({*source.upload.names} - {*names})):
        more = f" and {len(others) - 5} more" if len(others) > 5 else ""
        listed = ", ".join(others[:5]) + more
        warnings.warn(f"Left out, as hidden or not pictures: {listed}.", stacklevel=2)
    if source.is_transposed:
        images = [image.swapaxes(0, 1) for image in images]
    if len(set(names)) < len(names):
        names = [f"Image {i + 1}" for i in range(len(names))]
    return Data(source, images, names, data_range(images[:100]))


def photographs(*, as_gray: bool = False) -> list[np.ndarray]:
    """Load the bundled photographs."""
    paths = (str(files("skimage.data") / name) for name in PHOTOGRAPHS)
    return [load_images(path, as_gray=as_gray)[0] for path in paths]
