"""Reading and writing images, data sets and codes."""

from .._core.images import Images
from ._array_files import ARRAY_SUFFIXES
from ._coded_files import CodedFiles
from ._codes import is_codes_file, load_codes, load_metadata, save_codes
from ._export import export_mat
from ._folders import PICTURE_SUFFIXES, find_images
from ._limits import MAX_BYTES, MAX_PARTS, MAX_PIXELS
from ._load import Dataset, list_variables, load_dataset, load_images, read_stacks
from ._old_pickles import load_old_pickle
from ._save_images import StackWriter, check_image_path, save_images
from ._stack import Stack, merge_stacks
from ._writers import write_stacks

__all__ = [
    "ARRAY_SUFFIXES",
    "MAX_BYTES",
    "MAX_PARTS",
    "MAX_PIXELS",
    "PICTURE_SUFFIXES",
    "CodedFiles",
    "Dataset",
    "Images",
    "Stack",
    "StackWriter",
    "check_image_path",
    "export_mat",
    "find_images",
    "is_codes_file",
    "list_variables",
    "load_codes",
    "load_dataset",
    "load_images",
    "load_metadata",
    "load_old_pickle",
    "merge_stacks",
    "read_stacks",
    "save_codes",
    "save_images",
    "write_stacks",
]
