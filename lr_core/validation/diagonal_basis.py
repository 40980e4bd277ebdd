"""Coordinates in which speakers' levels, and a typical recording's errors, are uncorrelated."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lr_core.arrays import Floats


def _diagonalize_jointly(matrix: Floats, metric: Floats) -> tuple[Floats, Floats]:
    """Return A and d with A' `metric` A = I and A' `matrix` A = diag(d). `metric` is positive definite."""
    scale = np.sqrt(metric.diagonal())
    variances, axes = np.linalg.eigh(metric / np.outer(scale, scale))
    whitening = axes / np.sqrt(variances.clip(min=1e-12)) / scale[:, None]
    diagonal, rotation = np.linalg.eigh(whitening.T @ matrix @ whitening)
    return whitening @ rotation, diagonal


@dataclass(frozen=True)
class DiagonalBasis:
    """A linear map of the features, after which the coordinates are treated as independent.

    That is exact for a recording whose noise is typical. For another, it ignores the correlations that its
    noise has in these coordinates. A typical recording has covariance I over the population.

    Attributes
    ----------
    matrix : ndarray of shape (n_features, n_features)
        Maps a row of levels to a row of coordinates.
    between, within : ndarray of shape (n_features,)
        Between-speaker and within-speaker variance of each coordinate.
    typical_variances : ndarray of shape (n_features,)
        Noise variance of each feature in a typical recording.
    """

    matrix: Floats
    between: Floats
    within: Floats
    typical_variances: Floats

    @classmethod
    def fit(
        cls, between: Floats, within: Floats, noise_correlation: Floats, typical_variances: Floats
    ) -> Self:
        """Diagonalize the covariance `between` and the sum of `within` and the typical noise."""
        noise = noise_correlation * np.sqrt(np.outer(typical_variances, typical_variances))
        matrix, between_variances = _diagonalize_jointly(between, between + within + noise)
        within_variances = (within @ matrix * matrix).sum(axis=0)
        return cls(
            matrix, between_variances.clip(0, 1 - 1e-9), within_variances.clip(min=0), typical_variances
        )

    def to_dict(self) -> dict[str, list[float]]:
        """Serialize to JSON types. The matrix is stored because equal eigenvalues leave it undetermined."""
        return {
            "matrix": self.matrix.tolist(),
            "between": self.between.tolist(),
            "within": self.within.tolist(),
            "typical_variances": self.typical_variances.tolist(),
        }

    @classmethod
    def from_dict(cls, data: dict[str, list[float]]) -> Self:
        """Deserialize `data`, the output of `to_dict`."""
        return cls(*(np.array(data[key]) for key in ("matrix", "between", "within", "typical_variances")))

    def transform(self, levels: Floats, variances: Floats) -> tuple[Floats, Floats]:
        """Return the coordinates of centered `levels`, and their variances about the speaker's level.

        `variances` is the noise of `levels`. All four arrays have shape (n_recordings, n_features).
        """
        squares = self.matrix**2
        typical_noise = (1 - self.between - self.within).clip(min=1e-12)
        relative_noise = (variances @ squares) / (self.typical_variances @ squares)
        return levels @ self.matrix, self.within + typical_noise * relative_noise


def pool_coordinates(coordinates: Floats, variances: Floats) -> tuple[Floats, Floats]:
    """Combine the rows of `coordinates`, which are recordings of one speaker, by their `variances`."""
    variance = 1 / (1 / variances).sum(axis=0, keepdims=True)
    return variance * (coordinates / variances).sum(axis=0), variance
