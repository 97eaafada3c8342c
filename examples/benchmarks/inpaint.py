"""Compare SparseInpainter with OpenCV's FSR_FAST and scikit-image's biharmonic.

Usage: python examples/benchmarks/inpaint.py GREY_IMAGE...
"""

import sys
import time

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from skimage.io import imread
from skimage.metrics import peak_signal_noise_ratio
from skimage.restoration import inpaint_biharmonic

from skpatchcode import SparseInpainter


def ours(image, mask):
    return SparseInpainter().fit_transform([np.where(mask, np.nan, image)])[0]


def fsr(image, mask):
    result = np.empty_like(image)
    cv2.xphoto.inpaint(image, np.uint8(~mask), result, cv2.xphoto.INPAINT_FSR_FAST)
    return result


def damages(shape):
    """Yield each kind's name, its mask, and the peer for it."""
    random = np.random.default_rng(0)
    for share in (0.5, 0.8):
        yield f"{share:.0%} missing", random.random(shape) < share, fsr
    text, scratches = (Image.new("L", shape[::-1]) for _ in range(2))
    lines = ("Sphinx of black quartz, judge my vow. " * 3 + "\n") * 30
    font = ImageFont.load_default(22)
    ImageDraw.Draw(text).multiline_text((0, 0), lines, 255, font, spacing=16)
    for width in np.resize([2, 3, 5], 12).tolist():
        ends = random.integers(shape[::-1] * 2).tolist()
        ImageDraw.Draw(scratches).line(ends, 255, width)
    yield "text", np.array(text) > 64, inpaint_biharmonic
    yield "scratches", np.array(scratches) > 0, inpaint_biharmonic


ours(np.eye(32), np.tri(32) > 0)
for path in sys.argv[1:]:
    clean = imread(path)
    for name, mask, peer in damages(clean.shape):
        print(f"{path[-12:]:13}{name:12}", end="")
        for method in (ours, peer):
            start = time.perf_counter()
            result = method(clean * ~mask, mask)
            seconds = time.perf_counter() - start
            result = result * (255.0 if method is inpaint_biharmonic else 1.0)
            psnr = peak_signal_noise_ratio(1.0 * clean, result, data_range=255)
            print(f"  {method.__name__} {psnr:.2f} dB {seconds:.1f} s", end="")
        print(flush=True)
