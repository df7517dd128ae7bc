"""Least squares and ridge regression, solved from the Gram matrix."""

from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from outsample.data_contracts.arrays import Floats, Ints


class Moments:
    """The centred products of some inputs with themselves and with the target."""

    def __init__(self, inputs: Floats, target: Floats) -> None:
        self.means, self.mean = inputs.mean(axis=0), target.mean()
        centred = inputs - self.means
        self.gram, self.products = centred.T @ centred, centred.T @ (target - self.mean)


class Linear:
    """Minimises the sum of squared errors plus `alpha` × the sum of squared coefficients.

    The constant is not penalised. With `alpha=0` and collinear inputs it takes the solution of
    least norm.
    """

    coefficients: NDArray[np.floating]

    def __init__(self, alpha: float = 0.0) -> None:
        if alpha < 0:
            raise ValueError(f"alpha must be zero or more, not {alpha}")
        self.alpha = alpha

    def fit(self, inputs: Floats, target: Floats) -> Self:
        if self.alpha:
            return self.fit_moments(Moments(inputs, target), np.arange(inputs.shape[1]))
        # On the data itself: the Gram matrix would square its condition number.
        means, mean = inputs.mean(axis=0), target.mean()
        self.coefficients = np.linalg.lstsq(inputs - means, target - mean, rcond=1e-11)[0]
        self.constant = mean - means @ self.coefficients
        return self

    def fit_moments(self, moments: Moments, kept: Ints) -> Self:
        """Ridge on some of the inputs."""
        penalised, products = moments.gram.take(kept, 0).take(kept, 1), moments.products[kept]
        penalised.flat[:: len(kept) + 1] += self.alpha
        _, self.coefficients, singular = (
            lapack.dposv(penalised.T, products) if len(kept) else (0, products, 0)
        )
        if singular:
            self.coefficients = np.linalg.lstsq(penalised, products)[0]
        self.constant = moments.mean - moments.means[kept] @ self.coefficients
        return self

    def predict(self, inputs: Floats) -> Floats:
        # Not a matrix product, whose rounding would depend on the other rows.
        return (inputs * self.coefficients).sum(axis=1) + self.constant
