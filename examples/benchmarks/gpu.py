"""Time the GPU path beside orthogonal-matching-pursuit-gpu and a conv2d version.

    pip install '.[gpu]' orthogonal-matching-pursuit-gpu
    python examples/benchmarks/gpu.py

Everything is float32, with TF32 off. Each time is the median of five calls after a
warm-up, and each peer gets the batch size that suits it best.
"""

import argparse
import time
from functools import partial
from itertools import product
from statistics import geometric_mean, median

import numpy as np
import torch
from harness import import_peer
from scipy import sparse
from skimage import data
from sklearn.feature_extraction.image import extract_patches_2d
from torch.nn.functional import avg_pool2d, conv2d, relu

from skpatchcode import OMPEncoder, PooledPatchFeatures, SoftThresholdEncoder

omp_gpu = import_peer("orthogonal_matching_pursuit_gpu")

#: The patch's side, the atoms, the non-zeros and the patches.
CASES = [(8, 256, 8, 2**22), (8, 1024, 8, 2**21), (16, 1024, 32, 2**18)]
OTHER_CASES = [(6, 300, 4, 2**21), (12, 2000, 16, 2**17), (8, 256, 8, 2**10)]
N_CHECKED = 2**14


def seconds(function, repeats=5):
    times = []
    for _ in range(1 + repeats):
        torch.cuda.synchronize()
        start = time.perf_counter()
        function()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return median(times[1:])


def draw_patches(image, side, count):
    """Return mean-free patches, dithered because the peer gives NaN on flat ones."""
    rng = np.random.default_rng(0)
    every = extract_patches_2d(image, (side, side)).reshape(-1, side**2)
    every = every.astype(np.float32)
    every += rng.random(every.shape, np.float32)
    every -= every.mean(axis=1, keepdims=True)
    return every[rng.integers(len(every), size=count)]


def error(codes, atoms, rows):
    """Return the mean residual norm, as a share of the patch's norm."""
    rows = rows[:N_CHECKED].astype(float)
    left = rows - codes[:N_CHECKED].astype(float) @ atoms.astype(float)
    return np.mean(np.linalg.norm(left, axis=1) / np.linalg.norm(rows, axis=1))


class Peer:
    """The peer's inner function, with the Gram matrix kept and no dense output."""

    def __init__(self, atoms, count, rows):
        columns, self.count = torch.tensor(atoms, device="cuda").T, count
        self.gram = columns.T @ columns

        def time_per_row(choice):
            self.columns, size = choice
            return seconds(partial(self.code, rows[:size]), 2) / size

        sizes = {min(len(rows), 2**power) for power in (14, 16, 17, 18)}
        choices = product((columns, columns.contiguous()), sizes)
        self.columns, self.batch = min(choices, key=time_per_row)

    def code(self, rows):
        return omp_gpu.omp_v0(self.columns, rows, self.gram, self.count)[:2]

    def on_device(self, rows):
        return [self.code(batch) for batch in rows.split(self.batch)]

    def from_numpy(self, rows):
        indices, values = zip(
            *self.on_device(torch.from_numpy(rows).cuda()), strict=True
        )
        values, indices = torch.cat(values).ravel(), torch.cat(indices).int().ravel()
        indptr = np.arange(len(rows) + 1, dtype=np.int32) * self.count
        arrays = values.cpu().numpy(), indices.cpu().numpy(), indptr
        return sparse.csr_array(arrays, shape=(len(rows), len(self.gram)))


def time_omp(side, n_atoms, count, n_rows):
    """Print one case, and return the two rules' speed-ups on the device."""
    atoms = draw_patches(data.coins(), side, n_atoms)
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    rows = draw_patches(data.camera(), side, n_rows)
    tensor = torch.tensor(rows, device="cuda")
    peer = Peer(atoms, count, tensor)
    peer_times = (
        seconds(partial(peer.on_device, tensor)),
        seconds(partial(peer.from_numpy, rows)),
    )

    def report(name, times, codes):
        rates = [
            f"{n_rows / own / 1e6:7.2f} M/s ({theirs / own:4.1f}x)"
            for own, theirs in zip(times, peer_times, strict=True)
        ]
        print(
            f"  {name:12} on device {rates[0]}  from NumPy {rates[1]}"
            f"  error {error(codes, atoms, rows):.6f}"
        )
        return peer_times[0] / times[0]

    print(f"{side**2}×{n_atoms}, {count} non-zeros, {n_rows:,} patches")
    report("peer", peer_times, peer.from_numpy(rows[:N_CHECKED]))
    speed_ups = []
    for rule in ("correlation", "residual"):
        encoder = OMPEncoder(
            atoms, n_nonzero_coefs=count, selection=rule, device="cuda"
        )
        encoder.fit(rows[:1])
        times = [seconds(partial(encoder.transform, X)) for X in (tensor, rows)]
        speed_ups.append(report(rule, times, encoder.transform(rows[:N_CHECKED])))
    return speed_ups


def time_threshold(n_rows=2**21):
    atoms, rows = (
        draw_patches(data.coins(), 8, 256),
        draw_patches(data.camera(), 8, n_rows),
    )
    encoder = SoftThresholdEncoder(atoms, device="cuda").fit(rows[:N_CHECKED])
    inputs = torch.tensor(rows, device="cuda"), rows
    rates = [n_rows / seconds(partial(encoder.transform, X)) / 1e6 for X in inputs]
    print(
        "Soft threshold, 64×256: {:.0f} M/s on device, {:.0f} M/s from NumPy".format(
            *rates
        )
    )


class Convolution:
    """The same features in plain PyTorch, with whitening folded into the filters."""

    def __init__(self, features):
        encoder, (side, _, n_channels) = features.encoder_, features.patch_shape_
        atoms = encoder.components_.astype(float)
        filters = atoms / np.linalg.norm(atoms, axis=1)[:, None] @ features.whitening_.T
        self.biases = (
            torch.tensor(filters @ features.mean_).float().cuda()[:, None, None]
        )
        filters -= filters.mean(axis=1, keepdims=True)
        filters = filters.reshape(-1, side, side, n_channels).transpose(0, 3, 1, 2)
        self.filters = torch.tensor(filters).float().cuda().contiguous()
        self.side, self.length = side, atoms.shape[1]
        self.alpha, self.floor = encoder.alpha_, features.variance_floor_

    def pool(self, images):
        images = images.permute(0, 3, 1, 2).float().contiguous()
        images = images - images.mean((1, 2, 3), keepdim=True)
        mean, square = (
            avg_pool2d(power.mean(1, keepdim=True), self.side, 1)
            for power in (images, images**2)
        )
        variance = (square - mean**2) * (self.length / (self.length - 1))
        gain = torch.rsqrt(variance + self.floor)
        responses = torch.addcmul(-self.biases, conv2d(images, self.filters), gain)
        half = (responses.shape[2] + 1) // 2
        signs = [
            avg_pool2d(
                relu(excess, inplace=True), half, ceil_mode=True, divisor_override=1
            )
            for excess in (responses - self.alpha, -self.alpha - responses)
        ]
        return torch.cat(signs, 1).permute(0, 2, 3, 1).flatten(1)

    def on_device(self, images, batch):
        return torch.cat([self.pool(some) for some in images.split(batch)])

    def from_numpy(self, images, batch):
        return self.on_device(torch.from_numpy(images).cuda(), batch).cpu().numpy()


def time_pooling(side, n_atoms, n_images):
    images = extract_patches_2d(
        data.astronaut(), (side, side), max_patches=n_images, random_state=0
    )
    features = PooledPatchFeatures(n_components=n_atoms, random_state=0).fit(images)
    exact = features.transform(images[:64].astype(float))
    features.set_params(device="cuda")
    rival, tensor = Convolution(features), torch.tensor(images, device="cuda")
    batch = min(
        (16, 64, 256), key=lambda n: seconds(partial(rival.pool, tensor[:n]), 2) / n
    )
    print(f"Pooled features, {n_images:,} images of {side}×{side}, {n_atoms:,} atoms")
    for name, function, X in [
        ("conv2d, on device", partial(rival.on_device, batch=batch), tensor),
        ("conv2d, from NumPy", partial(rival.from_numpy, batch=batch), images),
        ("ours, from NumPy", features.transform, images),
    ]:
        rate = n_images / seconds(partial(function, X))
        found = torch.as_tensor(function(X[:64])).cpu().numpy()
        off = np.linalg.norm(found - exact) / np.linalg.norm(exact)
        print(f"  {name:20} {rate:9,.0f} images/s  error against float64 {off:.1e}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", choices=["omp", "pooling"])
    only = parser.parse_args().only
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    print(torch.cuda.get_device_name(), "with PyTorch", torch.__version__)
    if only != "pooling":
        by_rule = zip(*[time_omp(*case) for case in CASES], strict=True)
        means = map(geometric_mean, by_rule)
        print(
            "Geometric mean: {:.1f}x by correlation, {:.1f}x by residual".format(*means)
        )
        for case in OTHER_CASES:
            time_omp(*case)
        time_threshold()
    if only != "omp":
        time_pooling(32, 1600, 10_000)
        time_pooling(96, 400, 2_000)
