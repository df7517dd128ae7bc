"""Least squares and ridge regression, solved from the Gram matrix."""

import numpy as np
from scipy.linalg import lapack

from outsample.data_contracts.arrays import Floats


class Linear:
    """Minimises the sum of squared errors plus `alpha` × the sum of squared coefficients.

    The constant is not penalised. With `alpha=0` and collinear inputs it takes the solution of
    least norm.
    """

    def __init__(self, alpha: float = 0.0) -> None:
        if alpha < 0:
            raise ValueError(f"alpha must be zero or more, not {alpha}")
        self.alpha = alpha

    def fit(self, inputs: Floats, target: Floats) -> None:
        means, mean = inputs.mean(axis=0), target.mean()
        centred = inputs - means
        if self.alpha and inputs.size:
            self.coefficients = ridge(centred.T @ centred, centred.T @ (target - mean), self.alpha)
        else:
            # On the data itself: the Gram matrix would square its condition number.
            self.coefficients = np.linalg.lstsq(centred, target - mean, rcond=1e-11)[0]
        self.constant = mean - means @ self.coefficients

    def predict(self, inputs: Floats) -> Floats:
        # Not a matrix product, whose rounding would depend on the other rows.
        return (inputs * self.coefficients).sum(axis=1) + self.constant


def ridge(gram: Floats, moments: Floats, alpha: float) -> Floats:
    """The coefficients, from centred inputs' products with themselves and with the target."""
    penalised = gram + alpha * np.eye(len(gram))
    _, coefficients, singular = lapack.dposv(penalised, moments)
    return np.linalg.lstsq(penalised, moments)[0] if singular else coefficients
