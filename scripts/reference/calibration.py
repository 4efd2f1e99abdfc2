#!/usr/bin/env python3
"""Fits a label calibration with SciPy, and prints the values that jobs/src/tune/calibration.rs expects."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax


def fit(logprobs: NDArray[np.float64], right: NDArray[np.int64]) -> list[float]:
    """The temperature, and then each label's bias."""
    start = np.eye(1 + logprobs.shape[1])[0]

    def loss(parameters: NDArray[np.float64]) -> float:
        corrected = log_softmax(parameters[0] * logprobs + parameters[1:], axis=1)
        return float(
            -corrected[np.arange(len(right)), right].sum() + 0.005 * ((parameters - start) ** 2).sum()
        )

    bounds = [(0.01, 100.0)] + [(-100.0, 100.0)] * logprobs.shape[1]
    found = minimize(loss, start, method="L-BFGS-B", jac="3-point", bounds=bounds, tol=1e-15).x
    return [float(1 / found[0]), *map(float, found[1:])]


if __name__ == "__main__":
    index, at = np.ogrid[:60, :3]
    for signal in (1.0, -1.0):
        noise = (index * 7 + at * 13) * (at + 2) % 11 / 5
        print(
            signal, np.round(fit(noise - 4 * at + signal * (at == index % 3), np.arange(60) % 3), 5).tolist()
        )
