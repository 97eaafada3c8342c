"""Measure SparseDenoiser and SparseInpainter on 8-bit images. Scores are PSNR in dB."""

import io
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Literal

import harness
import numpy as np
from harness import import_peer, main, print_table, psnr, race, read_image, timed
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage
from skimage import data
from skimage.color import rgb2gray
from skimage.restoration import inpaint_biharmonic

from skpatchcode import DCTDictionary, SparseDenoiser, SparseInpainter

bm3d, cv2 = import_peer("bm3d"), import_peer("cv2")


def denoise(noisy, **options):
    return SparseDenoiser(random_state=0, **options).fit_transform([noisy])[0]


def denoise_by_bm3d(noisy, sigma):
    profile = bm3d.BM3DProfile()
    profile.num_threads = harness.THREADS
    method = bm3d.bm3d if noisy.ndim == 2 else bm3d.bm3d_rgb
    return 255 * method(noisy / 255, sigma / 255, profile)


def print_means(header, scores):
    """Print the mean scores of each group of images."""
    rows = [[name, len(own), *np.mean(own, axis=0)] for name, own in scores.items()]
    print_table([header[0], "Images", *header[1:]], rows)


def add_noise(image, sigma, rng):
    return image + rng.normal(0, sigma, image.shape)


def white(images: list[Path], sigma: float = 25, crop: int = 0, bm3d: bool = False):
    """Denoise unclipped white Gaussian noise. --crop keeps a square of that side."""
    methods = {
        "Default": denoise,
        "Given sigma": partial(denoise, sigma=sigma),
        "DCT": partial(denoise, dictionary=DCTDictionary()),
        "refine=False": partial(denoise, refine=False),
    }
    if bm3d:
        methods["bm3d"] = partial(denoise_by_bm3d, sigma=sigma)
    scores = defaultdict(list)
    for path in images:
        clean = read_image(path)
        if crop:
            clean = clean[crop // 2 :, crop // 2 :][:crop, :crop]
        noisy = add_noise(clean, sigma, np.random.default_rng(0))
        scores[path.name].append(
            [psnr(clean, each(noisy)) for each in methods.values()]
        )
    scores["mean"] = np.concatenate(list(scores.values()))
    print_means(["Image", *methods], scores)


def real(folder: Path, sigma: float = 15):
    """Denoise each NAME_noisy image of a folder, and score it against NAME_clean.

    Means are taken over the names that agree up to their first underscore.
    """
    scores = defaultdict(list)
    for path in sorted(folder.glob("*_noisy.*")):
        noisy = read_image(path)
        clean = read_image(path.with_stem(path.stem.removesuffix("noisy") + "clean"))
        estimates = noisy, denoise(noisy), denoise(noisy, sigma=sigma)
        scores[path.name.split("_")[0]].append([psnr(clean, x) for x in estimates])
    if not scores:
        raise SystemExit(f"{folder} has no image named like NAME_noisy.png.")
    print_means(["Prefix", "Noisy", "Default", f"sigma={sigma:g}"], scores)


def demosaic(image):
    known = np.zeros(image.shape)
    known[::2, ::2, 0] = known[1::2, 1::2, 2] = 1
    known[::2, 1::2, 1] = known[1::2, ::2, 1] = 1
    kernel = np.outer([1, 2, 1], [1, 2, 1])[..., None]
    between = ndimage.convolve(image * known, kernel) / ndimage.convolve(known, kernel)
    return np.where(known, image, between)


def jpeg(image):
    file = io.BytesIO()
    picture = Image.fromarray(image.round().clip(0, 255).astype(np.uint8))
    picture.save(file, "JPEG", quality=50)
    return read_image(file)


def enlarge(image):
    quarter = image[: len(image) // 2, : len(image) // 2]
    return ndimage.zoom(quarter, 2, order=1, mode="reflect", grid_mode=True)


def given_sigma(noisy, *sigmas):
    denoiser = SparseDenoiser(sigma=sigmas[0], random_state=0).fit([noisy])
    return [denoiser.set_params(sigma=each).transform([noisy])[0] for each in sigmas]


def photons(grey, rng, peak, gain=1, offset=0, read=0):
    mean, extra = grey * peak / 255, (read / gain) ** 2
    noisy = add_noise(rng.poisson(mean) * gain + offset, read, rng).round()
    root = 2 * np.sqrt(np.maximum((noisy - offset) / gain + 3 / 8 + extra, 0))
    oracle = (given_sigma(root, 1)[0] ** 2 / 4 - 1 / 8 - extra) * gain + offset
    return noisy.astype(np.uint16), mean * gain + offset, peak * gain, [oracle]


def noise_cases(colour, sigma, rng):
    """Yield a name, the noisy and clean images, the peak, and the oracle's results."""
    grey = 255 * rgb2gray(colour / 255)
    yield "Poisson counts", *photons(grey, rng, 700 / sigma)
    yield "gain, offset, read noise", *photons(grey, rng, 1500 / sigma, 9, 500, 25)
    noisy = demosaic(add_noise(colour, sigma, rng))
    sigmas = sigma * np.array([0.85, 1.05, 1.3])
    yield "demosaiced", noisy, demosaic(colour), 255, given_sigma(noisy, *sigmas)
    noisy = jpeg(add_noise(grey, sigma, rng))
    yield "JPEG", noisy, grey, 255, given_sigma(noisy, *sigmas)
    noisy = enlarge(add_noise(grey, sigma, rng))
    yield "enlarged", noisy, enlarge(grey), 255, given_sigma(noisy, *1.15 * sigmas)
    noisy = add_noise(grey, sigma, rng)
    noisy[-20:] = grey[-20:] = np.linspace(0, 255, len(grey)).round()
    yield "scale bar", noisy, grey, 255, given_sigma(noisy, sigma)
    alpha = np.add.outer(*[np.linspace(0, 127, len(grey))] * 2).round()
    noisy = add_noise(colour, sigma, rng)
    without = np.dstack([given_sigma(noisy, sigma)[0], alpha])
    yield "alpha", np.dstack([noisy, alpha]), np.dstack([colour, alpha]), 255, [without]


def simulated(images: list[Path], side: int = 192):
    """Denoise a crop of each colour photograph, under noise that is not white.

    The oracle has the true Anscombe transform for photon noise, and otherwise the best
    of several values of sigma.
    """
    rng, scores = np.random.default_rng(0), defaultdict(list)
    for path in images:
        colour = read_image(path)[128:, 128:][:side, :side].astype(float)
        cases = noise_cases(colour, rng.uniform(9, 24), rng)
        for name, noisy, clean, peak, oracles in cases:
            own = [psnr(clean, x, peak) for x in (noisy, denoise(noisy), *oracles)]
            scores[name].append([*own[:2], max(own[2:])])
    print_means(["Noise", "Noisy", "Default", "Oracle"], scores)


def add_float32_noise(clean, sigma):
    noise = np.random.default_rng(0).standard_normal(clean.shape, np.float32)
    return clean.astype(np.float32) + sigma * noise


def speed(sigma: float = 25):
    """Time the denoiser, fit included, beside the bm3d package on a 512×512 image."""
    clean = data.camera()
    noisy = add_float32_noise(clean, sigma)
    denoise(noisy[100:228, 200:328])  # Compile.
    with_dct = partial(denoise, noisy, dictionary=DCTDictionary())
    calls = {
        "bm3d": partial(denoise_by_bm3d, noisy, sigma),
        "default": partial(denoise, noisy),
        "DCT": with_dct,
        "DCT, refine=False": partial(with_dct, refine=False),
    }
    times, results = race(calls)
    rows = [[name, times[name], psnr(clean, results[name])] for name in calls]
    print_table(["Method", "Time (s)", "PSNR"], rows)


def memory(kind: Literal["colour", "volume"], stride: int = 1):
    """Measure the memory beyond input and output, for 12 megapixels or 256³ voxels."""
    if kind == "volume":
        blobs = np.float32(data.binary_blobs(64, 0.2, 3, rng=0))
        clean = np.tile(200 * ndimage.gaussian_filter(blobs, 1), (4, 4, 4))
    else:
        clean = np.tile(data.astronaut(), (6, 8, 1))[:3000, :4000]
    noisy = add_float32_noise(clean, 25)
    options = {"patch_size": (4, 4, 4) if kind == "volume" else 8, "stride": stride}
    denoise(noisy[:64, :64], **options)  # Compile.
    call = partial(denoise, noisy, verbose=True, **options)
    peak, result = harness.allocated_megabytes(call)
    print_table(
        ["Image", "Memory (MB)"], [[kind, peak - result.nbytes / 1e6]], digits=0
    )


def inpaint(image, mask):
    return SparseInpainter().fit_transform([np.where(mask, np.nan, image)])[0]


def fsr(image, mask):
    result = np.empty_like(image)
    cv2.xphoto.inpaint(image, np.uint8(~mask), result, cv2.xphoto.INPAINT_FSR_FAST)
    return result


def biharmonic(image, mask):
    return 255 * inpaint_biharmonic(image, mask)


def masks(shape):
    """Yield the name of each kind of damage, its mask, and the peer for it."""
    rng = np.random.default_rng(0)
    for share in (0.5, 0.8):
        yield f"{share:.0%} missing", rng.random(shape) < share, fsr
    text, scratches = (Image.new("L", shape[::-1]) for _ in range(2))
    lines = ("Sphinx of black quartz, judge my vow. " * 3 + "\n") * 30
    font = ImageFont.load_default(22)
    ImageDraw.Draw(text).multiline_text((0, 0), lines, 255, font, spacing=16)
    for width in np.resize([2, 3, 5], 12).tolist():
        ends = rng.integers(shape[::-1] * 2).tolist()
        ImageDraw.Draw(scratches).line(ends, 255, width)
    yield "text", np.array(text) > 64, biharmonic
    yield "scratches", np.array(scratches) > 0, biharmonic


def inpainting(images: list[Path]):
    """Inpaint grey images, beside OpenCV's FSR_FAST and scikit-image's biharmonic."""
    inpaint(np.eye(32), np.tri(32) > 0)  # Compile.
    for path in images:
        clean, rows = read_image(path), []
        for name, mask, peer in masks(clean.shape):
            for method in (inpaint, peer):
                seconds, result = timed(partial(method, clean * ~mask, mask))
                label = "ours" if method is inpaint else peer.__name__
                rows.append([f"{name}, {label}", psnr(clean, result), seconds])
        print_table([path.name, "PSNR", "Time (s)"], rows)


if __name__ == "__main__":
    main(__doc__, white, real, simulated, speed, memory, inpainting)
