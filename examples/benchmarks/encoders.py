"""Time the encoders' transform beside SPAMS, dictlearn and scikit-learn.

All sides get the same dtype and threads, and run in turn, each on as many of the same
rows as fill its turn. Peers compute the Gram matrix in every call, so their time on a
few rows is taken off. A time is compared only if the two answers are equally good.
"""

import sys
import warnings
from collections.abc import Callable
from functools import cache, partial
from itertools import product
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
from harness import (
    THREADS,
    import_peer,
    main,
    patches_and_atoms,
    print_table,
    race,
    timed,
)
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.decomposition import SparseCoder
from sklearn.linear_model import orthogonal_mp_gram
from sklearn.preprocessing import normalize

from skpatchcode import CGSparseCoder, OMPEncoder, PatchChopper, SoftThresholdEncoder

dictlearn, spams = import_peer("dictlearn"), import_peer("spams")

SIZES = ["64x256", "64x1024", "108x1600", "256x1024"]
DTYPES = ["float32", "float64"]
# Our loss may exceed the peer's by this share, and theirs ours by ten times as much.
TOLERANCE = 1e-3
TURN_SECONDS = 0.1
# SPAMS makes its Gram matrix only for more than ten rows (`omp` in its decomp.h).
FEW_ROWS = 16


class Case(NamedTuple):
    rows: np.ndarray
    ours: Callable
    peers: dict[str, Callable]
    loss: Callable  # Of each row, given the codes and the rows.
    work: Callable  # Multiply-adds per atom, beyond the first product, given a count.
    is_exact: bool = True  # Whether the peers are meant to give as good an answer.
    threads: int = THREADS  # Ours.


class Result(NamedTuple):
    peer: str
    dtype: str
    speed_up: float
    share: float  # Of the machine's rate of multiply-adds.
    worse: str  # Whose answer was too poor to compare, if anyone's.


def squared_errors(codes, rows, atoms):
    return np.nansum((sparse.csr_array(codes, dtype=float) @ atoms - rows) ** 2, axis=1)


def pursuit_work(count):
    return count**2 / 2 + 4 * count


def omp(rows, atoms, count):
    """Judge a fixed count by its error, and a residual limit by its non-zeros."""
    ours, theirs = {"n_nonzero_coefs": count}, {"L": count, "eps": 0.0}
    loss = partial(squared_errors, atoms=atoms)
    if count == "limit":
        codes = OMPEncoder(atoms, n_nonzero_coefs=8).fit_transform(rows[:2000])
        tol = float(np.quantile(loss(codes, rows[:2000]), 0.75))
        ours, theirs = {"max_residual": tol**0.5}, {"L": rows.shape[1], "eps": tol}

        def loss(codes, x):
            within = squared_errors(codes, x, atoms) <= tol * (1 + TOLERANCE)
            # SPAMS may give an atom to a row that is already within the limit.
            return np.where(within, np.maximum(codes.getnnz(axis=1), 1), np.inf)

    def by_spams(x):
        return spams.omp(x.T, atoms.T, lambda1=0.0, numThreads=THREADS, **theirs).T

    encoder = OMPEncoder(atoms, selection="residual", **ours).fit(rows[:1])
    return Case(rows, encoder.transform, {"SPAMS": by_spams}, loss, pursuit_work)


def omp_by_correlation(rows, atoms, count):
    """Use one thread, as these peers do outside their matrix products."""

    def by_scikit_learn(x):
        codes = orthogonal_mp_gram(atoms @ atoms.T, atoms @ x.T, n_nonzero_coefs=count)
        return codes.T.reshape(len(x), -1)

    options = {"dictionary": atoms, "n_nonzero_coefs": count}
    peers = {
        "dictlearn": partial(dictlearn.sparse_encode, **options),
        "scikit-learn": by_scikit_learn,
    }
    ours = OMPEncoder(**options, n_jobs=1).fit(rows[:1]).transform
    loss = partial(squared_errors, atoms=atoms)
    return Case(rows, ours, peers, loss, pursuit_work, threads=1)


def masked_omp(rows, atoms, share):
    """Allow SPAMS its errors, which exceed plain OMP's on the known values."""
    rows = np.where(np.random.default_rng(0).random(rows.shape) < share, np.nan, rows)
    options = {"L": 8, "eps": 0.0, "lambda1": 0.0, "numThreads": THREADS}

    def by_spams(x):
        known = ~np.isnan(x)
        return spams.ompMask(np.where(known, x, 0).T, atoms.T, known.T, **options).T

    def work(count):
        gram_rows = (count - 1) * min(share, 1 - share)
        return (1 + gram_rows) * rows.shape[1] + pursuit_work(count)

    encoder = OMPEncoder(
        atoms, n_nonzero_coefs=8, selection="residual", missing="ignore"
    ).fit(rows[:1])
    loss = partial(squared_errors, atoms=atoms)
    return Case(
        rows, encoder.transform, {"SPAMS": by_spams}, loss, work, is_exact=False
    )


def l1(rows, atoms, count, positive=False, l2_penalty=0.0):
    """Use unit rows, so that most get about ``count`` non-zeros."""
    rows = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    options = {"positive": positive, "l2_penalty": l2_penalty}
    coder = CGSparseCoder(atoms, target_ratio=count / rows.shape[1], **options)
    penalty = coder.fit(rows[:200]).l1_penalty_

    def loss(codes, x):
        penalties = penalty * abs(codes) + l2_penalty * codes.power(2)
        return squared_errors(codes, x, atoms) + np.ravel(penalties.sum(axis=1))

    def by_spams(x):
        options = {"lambda1": penalty / 2, "lambda2": l2_penalty, "pos": positive}
        return spams.lasso(x.T, D=atoms.T, numThreads=THREADS, **options).T

    # The least that any solver needs is one check of the gradient.
    return Case(rows, coder.transform, {"SPAMS": by_spams}, loss, lambda count: count)


def threshold(rows, atoms, count):
    """Judge by the distance from the float64 formula, beyond what rounding allows."""
    ratio = count / rows.shape[1]
    encoder = SoftThresholdEncoder(atoms, target_ratio=ratio, split_sign=True)
    alpha = encoder.fit(rows[:2000]).alpha_
    peer = SparseCoder(atoms, transform_algorithm="threshold", transform_alpha=alpha)

    def loss(codes, x):
        codes, products = codes.toarray(), x.astype(float) @ atoms.T
        if codes.shape != products.shape:
            codes = np.subtract(*np.hsplit(codes, 2))
        exact = products - np.clip(products, -alpha, alpha)
        return np.maximum(abs(codes - exact).max(axis=1), 1e-4)

    return Case(
        rows, encoder.transform, {"scikit-learn": peer.transform}, loss, np.sign
    )


TITLES = {
    "omp": 'OMP, `"residual"`',
    "correlation": 'OMP, `"correlation"`, one thread',
    "masked": "OMP, missing values",
    "l1": "L1",
    "positive": "L1, non-negative",
    "elastic": "elastic net",
    "threshold": "soft threshold",
}
#: The function that makes each job's cases, and the (size, setting) of each case.
JOBS = {
    "omp": (omp, [*product(SIZES, [4, 8, 16, "limit"]), ("784x4096", 32)]),
    "correlation": (omp_by_correlation, [*product(SIZES, [8])]),
    "masked": (masked_omp, [*product(SIZES[::3], [0.1, 0.5, 0.8])]),
    "l1": (l1, [*product(SIZES, [5, 20, 60])]),
    "positive": (partial(l1, positive=True), [*product(SIZES, [20])]),
    "elastic": (partial(l1, l2_penalty=0.1), [*product(SIZES, [20])]),
    "threshold": (threshold, [*product(SIZES, [8])]),
}


@cache
def peak_rate(dtype):
    """Return the multiply-adds a second of a large matrix product, on all threads."""
    matrix = np.random.default_rng(0).random((1536, 1536)).astype(dtype)
    return matrix.size**1.5 / timed(lambda: matrix @ matrix, rounds=5)[0]


def make_case(job, size, setting, dtype):
    length, n_atoms = map(int, size.split("x"))
    rows, atoms = patches_and_atoms(length, n_atoms, min(2**25 // n_atoms, 100_000))
    return JOBS[job][0](rows.astype(dtype), atoms.astype(dtype), setting), n_atoms


def fill_turn(code, rows):
    """Return a side's time on a few rows, and as many rows as it should be timed on."""

    def seconds(n_rows, rounds):
        return timed(partial(code, rows[:n_rows]), rounds)[0]

    overhead, n_rows = seconds(FEW_ROWS, 5), 64
    wanted = max(TURN_SECONDS, 4 * overhead)
    while (spent := seconds(n_rows, 2) - overhead) < wanted / 5 and n_rows < len(rows):
        n_rows *= 4
    return overhead, rows[: max(int(n_rows * wanted / max(spent, wanted / 5)), 100)]


def compare(case, n_atoms):
    """Yield a ``Result`` for each peer."""
    sides, dtype = {"ours": case.ours, **case.peers}, case.rows.dtype.name
    case.ours(case.rows[:4096])  # The first hard row makes a float64 Gram matrix.
    turns = {name: fill_turn(code, case.rows) for name, code in sides.items()}
    calls = {name: partial(sides[name], rows) for name, (_, rows) in turns.items()}
    times, codes = race(calls, pause=0.02 if "SPAMS" in sides else 0.1)
    counts = codes["ours"].getnnz(axis=1)
    rate = len(counts) / times["ours"]
    work = n_atoms * (case.rows.shape[1] + case.work(counts).mean())
    for peer in case.peers:
        overhead, rows = turns[peer]
        judged = rows[: min(len(counts), 1000)]
        ours, theirs = (
            case.loss(sparse.csr_matrix(codes[name][: len(judged)]), judged).mean()
            for name in ("ours", peer)
        )
        is_poor = case.is_exact and not theirs <= ours * (1 + 10 * TOLERANCE)
        worse = peer if is_poor else ""
        if not np.isfinite(ours) or ours > theirs * (1 + TOLERANCE):
            worse = "ours"
        speed_up = rate * (times[peer] - overhead) / (len(rows) - FEW_ROWS)
        share = rate * work / (peak_rate(dtype) * case.threads / THREADS)
        yield Result(peer, dtype, speed_up, share, worse)


def run(job, sizes, dtypes):
    """Yield the results of a job's cases, and report each on standard error."""
    for (size, setting), dtype in product(JOBS[job][1], dtypes):
        if sizes is None or size in sizes:
            for result in compare(*make_case(job, size, setting, dtype)):
                peer, _, speed_up, share, worse = result
                verdict = f"; too poor to compare: {worse}" if worse else ""
                line = f"{speed_up:.1f}x {peer}, {share:.0%} of the limit{verdict}"
                print(f"{job} {size} {dtype} {setting}: {line}", file=sys.stderr)
                yield result


def spread(ratios):
    """Format ratios as their geometric mean, least and most."""
    mean, least, most = (
        f"{ratio:.{int(ratio < 20)}f}"
        for ratio in (geometric_mean(ratios), min(ratios), max(ratios))
    )
    return f"{mean} ({least}–{most})"


def summary(results, peer, dtype):
    fair = [r for r in results if (r.peer, r.dtype, r.worse) == (peer, dtype, "")]
    if not fair:
        return "none compared"
    share = geometric_mean(r.share for r in fair)
    return f"{spread([r.speed_up for r in fair])}, {share:.0%}"


def many_rows(
    job: list[str] | None = None,
    size: list[str] | None = None,
    dtype: list[str] | None = None,
):
    """Time each encoder on as many rows as fill a turn.

    Each option may be repeated. A size is patch length by atoms, such as 64x256. The
    jobs are omp, correlation, masked, l1, positive, elastic and threshold.
    """
    rows, left_out, dtypes = [], [], dtype or DTYPES
    for name in job or JOBS:
        results = list(run(name, size, dtypes))
        for peer in dict.fromkeys(result.peer for result in results):
            cells = [summary(results, peer, each) for each in dtypes]
            rows.append([TITLES[name], peer, *cells])
        for side in sorted({result.worse for result in results} - {""}):
            ratios = [result.speed_up for result in results if result.worse == side]
            cases = f"{len(ratios)} of {len(results)}"
            left_out.append([TITLES[name], side, cases, spread(ratios)])
    print_table(["Encoder", "Peer", *dtypes], rows)
    if left_out:
        print_table(["Left out", "Poorer answer", "Cases", "Speed-up there"], left_out)


def few_rows(size: list[str] | None = None):
    """Time 1 and 100 rows beside SPAMS, with nothing taken off its time."""
    rows = []
    for job, count in [("omp", 8), ("l1", 20)]:
        speed_ups = {1: [], 100: []}
        for each, dtype in product(size or SIZES, DTYPES):
            case, _ = make_case(job, each, count, dtype)
            sides = {"ours": case.ours, **case.peers}
            for n_rows, ratios in speed_ups.items():
                calls = {
                    name: partial(sides[name], case.rows[:n_rows]) for name in sides
                }
                calls["ours"]()
                times, _ = race(calls, 2, seconds=0.1, burst=10, pause=0)
                ratios.append(times["SPAMS"] / times["ours"])
        rows.append([TITLES[job], *map(spread, speed_ups.values())])
    print_table(["Encoder", "1 row", "100 rows"], rows)


def migrating():
    """Check the SPAMS rows of docs/migrating.md, and fail where the answers differ."""
    rng = np.random.default_rng(0)
    D, X = normalize(rng.normal(size=(40, 20))), rng.normal(size=(100, 20))
    known = rng.permuted(np.tile(np.arange(20) < 15, (100, 1)), axis=1)
    holed, zeroed = np.where(known, X, np.nan), np.where(known, X, 0)
    pursuit = partial(OMPEncoder, D, selection="residual")
    lasso = partial(CGSparseCoder, D, l1_penalty=0.6)

    def check(theirs, encoder, rows=X):
        ours = encoder.fit_transform(rows)
        assert_allclose(ours.toarray(), theirs.T.toarray(), atol=1e-4)

    check(spams.omp(X.T, D.T, L=5), pursuit(n_nonzero_coefs=5))
    check(spams.omp(X.T, D.T, L=20, eps=2.0), pursuit(max_residual=2**0.5))
    check(spams.lasso(X.T, D.T, lambda1=0.3, numThreads=1), lasso(n_jobs=1))
    theirs = spams.lasso(X.T, D.T, lambda1=0.3, lambda2=0.2, pos=True)
    check(theirs, lasso(l2_penalty=0.2, positive=True))
    theirs = spams.lassoMask(zeroed.T, D.T, known.T, lambda1=0.3)
    check(theirs, lasso(l1_penalty=0.6 * 15 / 20, missing="ignore"), holed)

    # ompMask chooses other atoms, so only the errors are compared.
    theirs = spams.ompMask(zeroed.T, D.T, known.T, L=5).T
    ours = pursuit(n_nonzero_coefs=5, missing="ignore").fit_transform(holed)
    errors = [squared_errors(codes, holed, D).sum() for codes in (ours, theirs)]
    assert errors[0] < 1.01 * errors[1]

    patches = PatchChopper((4, 3), stride=1, remove_mean=False).transform([X.T])
    assert_allclose(patches.data, spams.im2col_sliding(np.asfortranarray(X), 3, 4).T)
    print("The answers agree.")


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"):
        main(__doc__, many_rows, few_rows, migrating)
