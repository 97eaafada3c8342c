"""Reading and writing images, data sets and codes."""

from ._codes import is_codes_file, load_codes, load_metadata, save_codes
from ._export import export_mat
from ._limits import MAX_BYTES, MAX_PARTS, MAX_PIXELS
from ._load import Dataset, list_variables, load_dataset, load_images
from ._old_pickles import load_old_pickle
from ._save_images import check_image_path, save_images

__all__ = [
    "MAX_BYTES",
    "MAX_PARTS",
    "MAX_PIXELS",
    "Dataset",
    "check_image_path",
    "export_mat",
    "is_codes_file",
    "list_variables",
    "load_codes",
    "load_dataset",
    "load_images",
    "load_metadata",
    "load_old_pickle",
    "save_codes",
    "save_images",
]
