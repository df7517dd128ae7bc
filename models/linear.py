"""Least squares and ridge regression, solved from the Gram matrix."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from outsample.data_contracts.arrays import Floats, Ints
from outsample.models.protocols import Moments


class Linear:
    """Minimises the sum of squared errors plus `alpha` × the sum of squared coefficients.

    The constant is not penalised. With `alpha=0` and collinear inputs it takes the solution of
    least norm.
    """

    version_stable = True
    coefficients: NDArray[np.floating]

    def __init__(self, alpha: float = 0.0) -> None:
        if alpha < 0:
            raise ValueError(f"alpha must be zero or more, not {alpha}")
        self.alpha = alpha

    @staticmethod
    def uses_gram(settings: Mapping[str, Any]) -> bool:
        """Tell whether a model with these settings is solved from the Gram matrix."""
        return settings.get("alpha", 0) > 0

    def fit(self, inputs: Floats, target: Floats) -> Self:
        if self.alpha:
            return self.fit_moments(Moments(inputs, target), np.arange(inputs.shape[1]))
        # On the data itself: the Gram matrix would square its condition number.
        means, mean = inputs.mean(axis=0), target.mean()
        self.coefficients = np.linalg.lstsq(inputs - means, target - mean, rcond=1e-11)[0]
        self.constant = mean - means @ self.coefficients
        return self

    def fit_moments(self, moments: Moments, kept: Ints) -> Self:
        """Fit using only the input columns at the positions `kept`, without reading the data again.

        `moments` holds the means, and the centred XᵀX and Xᵀy, of all the input columns.
        """
        gram = moments.gram.take(kept, 0).take(kept, 1)
        self.coefficients = self.solve(gram, moments.products[kept])
        self.constant = moments.mean - moments.means[kept] @ self.coefficients
        return self

    def solve(self, gram: Floats, products: Floats) -> Floats:
        """Return the ridge coefficients, given XᵀX (`gram`) and Xᵀy (`products`) of centred data.

        Both may have extra leading axes, to solve several regressions at once.
        """
        penalised = gram + self.alpha * np.eye(gram.shape[-1])
        try:
            return np.linalg.solve(penalised, products[..., None])[..., 0].astype(float, copy=False)
        except np.linalg.LinAlgError:  # The penalty is lost in rounding beside collinear inputs.
            return (np.linalg.pinv(penalised, hermitian=True) @ products[..., None])[..., 0]

    def predict(self, inputs: Floats) -> Floats:
        # Not a matrix product, whose rounding would depend on the other rows.
        return (inputs * self.coefficients).sum(axis=1) + self.constant
