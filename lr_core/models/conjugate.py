"""Prior estimation that the two conjugate models share."""

import numpy as np

from lr_core.arrays import Floats, Ints, sum_by_group


def sum_by_speaker(speaker: Ints, profiles: Floats) -> Floats:
    """Sum `profiles` for each `speaker`, whose recordings share one parameter in these models."""
    return sum_by_group(np.unique(speaker, return_inverse=True)[1], profiles)


def compute_standard_errors(information: Floats) -> list[float | None]:
    """Return standard errors from the observed `information` matrix, or None for each if it is singular."""
    eigenvalues = np.linalg.eigvalsh(information)
    if eigenvalues[0] <= 1e-13 * abs(eigenvalues[-1]):
        return [None] * len(information)
    return np.sqrt(np.diag(np.linalg.inv(information))).tolist()
