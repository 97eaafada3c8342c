"""Time the fits to the 60 scanlines of a 30×30 image, beside scikit-learn's."""

import warnings
from functools import partial
from unittest import mock

import numpy as np
from harness import race
from skimage import data, transform
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor
from sklearn.svm import SVR

from skpatchcode import interest
from skpatchcode.interest import _network
from skpatchcode.interest._svr import spline_kernel


def mlp_regressors(lines):
    x = np.linspace(-1, 1, lines.shape[1])[:, None]
    model = MLPRegressor(
        hidden_layer_sizes=(10,),
        activation="tanh",
        solver="lbfgs",
        alpha=0,
        max_iter=50,
        tol=0,
        random_state=0,
    )
    return [model.fit(x, line).predict(x) for line in lines]


def svrs(lines):
    gram = spline_kernel(np.linspace(0, 1, lines.shape[1]))
    model = SVR(kernel="precomputed", C=1000, epsilon=0)
    return [model.fit(gram, line).predict(gram) for line in lines]


def compare(name, model, peer, lines):
    times, fits = race(
        {
            "ours": lambda: model._fit_lines(lines)[0],
            "scikit-learn": lambda: peer(lines),
        }
    )
    for label, fit in fits.items():
        errors = fit - lines
        print(
            f"  {name} {label:13} {times[label] * 1e3:7.1f} ms  "
            f"RMS error {np.sqrt(np.mean(errors**2)):.5f}  "
            f"mean absolute error {np.abs(errors).mean():.5f}"
        )


def cost_per_gradient(model, lines):
    """Divide the whole fit's time by its passes through the network."""
    with mock.patch.object(_network, "_evaluate", wraps=_network._evaluate) as spy:
        model._fit_lines(lines)
    passes = sum(len(call.args[1]) for call in spy.call_args_list) / lines.shape[1]
    elapsed = race({"fit": partial(model._fit_lines, lines)})[0]["fit"]
    print(
        f"  {type(model).__name__:18} {elapsed * 1e3:6.1f} ms  {passes:5.0f} passes  "
        f"{elapsed / passes * 1e6:.0f} µs each"
    )


def main():
    warnings.simplefilter("ignore", ConvergenceWarning)
    for name in ("camera", "coins", "moon"):
        print(name)
        small = transform.resize(getattr(data, name)(), (30, 30), anti_aliasing=True)
        lines = np.vstack([small, small.T])
        compare("MLP", interest.MLPBackground(), mlp_regressors, lines)
        compare("SVR", interest.SVRBackground(), svrs, lines)
        cost_per_gradient(interest.MLPBackground(), lines)
        cost_per_gradient(interest.EvidenceBackground(), lines)
        cost_per_gradient(interest.HMCBackground(), lines)


if __name__ == "__main__":
    main()
