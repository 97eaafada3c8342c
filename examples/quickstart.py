"""Code a photograph, and save a picture of it beside a JPEG that is no smaller."""

import argparse
import io
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image
from skimage import data

from skpatchcode import DCTDictionary, PatchChopper, make_codec
from skpatchcode.io import load_images
from skpatchcode.metrics import evaluate_codec, snr
from skpatchcode.plotting import to_picture


def as_jpeg(photograph, least_rate):
    """Return the smallest JPEG with so many bits per pixel, and its own rate."""
    picture = Image.fromarray(photograph)
    for quality in range(1, 101):
        picture.save(file := io.BytesIO(), "JPEG", quality=quality, optimize=True)
        rate = 8 * file.tell() / (picture.width * picture.height)
        if rate >= least_rate:
            break
    return np.asarray(Image.open(file)), rate


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", nargs="?", type=Path, help="default: a bundled one")
    parser.add_argument("-o", "--output", type=Path, default=Path("quickstart.png"))
    args = parser.parse_args()
    if args.image and args.output.resolve() == args.image.resolve():
        parser.error(
            f"The picture would replace {args.output}. Choose another with -o."
        )
    try:
        photograph = load_images(args.image)[0] if args.image else data.astronaut()
    except (OSError, ValueError) as error:
        parser.error(str(error))
    if photograph.dtype != np.uint8 or photograph.shape[2:] not in [(), (3,)]:
        photograph = to_picture(photograph)

    print("Coding. The first run also compiles the kernels.")
    codec = make_codec(
        chopper=PatchChopper(16),
        dictionary=DCTDictionary(None),
        compression_ratio=0.025,
        quantize=True,
    ).fit([photograph])
    report = evaluate_codec(codec, [photograph])
    rebuilt = np.rint(report.rebuilt[0].clip(0, 255)).astype(np.uint8)
    results = {
        "skpatchcode": (rebuilt, report.bits_per_pixel),
        "JPEG": as_jpeg(photograph, report.bits_per_pixel),
    }
    panels = {"Original": photograph}
    for name, (image, rate) in results.items():
        title = (
            f"{name}: {rate:.2f} bits per pixel, SNR {snr(photograph, image):.1f} dB"
        )
        panels[title] = image
        print(title)

    aspect = np.clip(photograph.shape[0] / photograph.shape[1], 0.3, 2)
    figure = Figure(figsize=(14, 4.6 * aspect + 0.4), layout="constrained")
    for ax, (title, image) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        ax.imshow(image, cmap="gray", vmin=0, vmax=255)
        ax.set_title(title)
        ax.set_axis_off()
    figure.savefig(args.output, dpi=110)
    print(f"Saved {args.output}")


if __name__ == "__main__":
    main()
