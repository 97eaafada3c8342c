"""Time the learners beside SPAMS and scikit-learn, and count recovered atoms."""

import warnings
from functools import partial

import harness
import numpy as np
from harness import THREADS, import_peer, main, print_table, race, sample_patches
from sklearn.decomposition import MiniBatchDictionaryLearning
from sklearn.preprocessing import normalize

from skpatchcode import CGSparseCoder, KSVDDictionary, L1Dictionary, OMPEncoder

spams = import_peer("spams")


def learn(kind, rows, **options):
    return kind(256, random_state=0, **options).fit(rows).components_


def train_dl(rows, **options):
    shared = {"K": 256, "iter": 300, "batchsize": 512, "verbose": False}
    return spams.trainDL(rows.T, numThreads=THREADS, **shared, **options).T


def report(title, calls, score):
    times, results = race(calls, rounds=2, seconds=1)
    rows = [[name, f"{score(results[name]):.4f}", times[name]] for name in calls]
    print_table(["Learner", title, "Time (s)"], rows)


def compare_l0(train, test):
    def error(atoms):
        encoder = OMPEncoder(atoms, n_nonzero_coefs=8, selection="residual")
        return np.sum((encoder.fit_transform(test) @ atoms - test) ** 2) / len(test)

    ours = partial(learn, KSVDDictionary, n_nonzero_coefs=8)
    ours(train[:5000], max_iter=10)  # Compile.
    calls = {
        "KSVDDictionary, 1 pass": partial(ours, train, max_iter=1),
        "KSVDDictionary": partial(ours, train),
        "spams.trainDL": partial(train_dl, train, mode=3, lambda1=8),
    }
    report("Squared error with 8 non-zeros", calls, error)


def compare_l1(train, test, alpha, positive):
    def cost(atoms):
        coder = CGSparseCoder(normalize(atoms), l1_penalty=2 * alpha, positive=positive)
        codes = coder.fit_transform(test)
        error = np.sum((coder.inverse_transform(codes) - test) ** 2)
        return (error + 2 * alpha * abs(codes).sum()) / len(test)

    signs = {"positive_code": positive, "positive_dict": positive}
    ours = partial(learn, L1Dictionary, l1_penalty=2 * alpha, **signs)
    ours(train[:500], max_iter=1)  # Compile.
    theirs = MiniBatchDictionaryLearning(
        256, alpha=alpha, max_iter=1, fit_algorithm="cd", random_state=0, **signs
    )
    calls = {
        "L1Dictionary, 1 pass": partial(ours, train, max_iter=1),
        "L1Dictionary, 3 passes": partial(ours, train, max_iter=3),
        "L1Dictionary": partial(ours, train),
        "spams.trainDL": partial(
            train_dl, train, lambda1=alpha, posAlpha=positive, posD=positive
        ),
        "scikit-learn, 10,000 rows": lambda: theirs.fit(train[:10_000]).components_,
    }
    report(f"L1 cost, {'non-negative' if positive else 'signed'}", calls, cost)


def speed():
    """Learn 256 atoms from 40,000 unit patches, and score them on other photographs."""
    warnings.filterwarnings("ignore", module="sklearn")
    rng = np.random.default_rng(0)
    train = normalize(sample_patches(harness.training_photographs(), 64, 40_000, rng))
    test = normalize(sample_patches(harness.held_out_photographs(), 64, 10_000, rng))
    compare_l0(train, test)
    compare_l1(train, test, 0.15, positive=False)
    compare_l1(abs(train), abs(test), 0.05, positive=True)


def count_recovered(n_atoms, length, n_rows, count, seed):
    """Return how many planted atoms default K-SVD finds, in noise of 0.01."""
    rng = np.random.default_rng(seed)
    atoms = normalize(rng.normal(size=(n_atoms, length)))
    chosen = [rng.choice(n_atoms, count, replace=False) for _ in range(n_rows)]
    rows = np.array(
        [rng.normal(rng.normal(size=count) @ atoms[own], 0.01) for own in chosen]
    )
    ksvd = KSVDDictionary(n_atoms, n_nonzero_coefs=count, random_state=seed)
    return int((abs(atoms @ ksvd.fit(rows).components_.T).max(axis=1) > 0.99).sum())


def recovery(large: bool = False):
    """Count the planted atoms that K-SVD finds, of 40 or with --large of 2,048."""
    sizes = (2048, 384, 40_000, 8) if large else (40, 20, 2000, 3)
    seeds = [100] if large else range(100, 108)
    rows = ([seed, count_recovered(*sizes, seed)] for seed in seeds)
    print_table(["Seed", f"Recovered of {sizes[0]:,}"], rows)


if __name__ == "__main__":
    main(__doc__, speed, recovery)
