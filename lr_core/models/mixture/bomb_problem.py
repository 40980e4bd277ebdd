"""The multikernel score of the bomb problem, on which the multikernel prior is based."""

import numpy as np

from lr_core.arrays import Floats
from lr_core.errors import DomainError


def compute_multikernel_score(x: Floats, points: Floats) -> Floats:
    """Compute ½ N(x; mean, population sd) + (1/2n) Σ N(x; xᵢ, |x − xᵢ|/2).

    The score averages two hypotheses: that `points` share one source, and that each has its own. It is
    infinite at each point and decays as 1/|x|, so it is not integrable and cannot serve as a prior.

    Parameters
    ----------
    x : ndarray
        Locations to score.
    points : ndarray of shape (n_points,)
        Observed locations xᵢ.

    Returns
    -------
    ndarray
        The score at each `x`.

    Raises
    ------
    DomainError
        If `points` has fewer than two distinct values.
    """
    if not len(points) or np.ptp(points) == 0:
        raise DomainError(f"points must have at least two distinct values; got {points.tolist()}.")
    common_source = np.exp(-(((x - points.mean()) / points.std()) ** 2) / 2) / points.std()
    with np.errstate(divide="ignore"):  # x is always two sds from xᵢ, so only the kernel's height varies.
        separate_sources = 2 * np.exp(-2) / np.abs(np.subtract.outer(x, points))
    return (common_source + separate_sources.mean(axis=-1)) / (2 * np.sqrt(2 * np.pi))
