"""Linear algebra on batches of small symmetric matrices.

The matrix axes come first and the batch axes last, so that each step is one long vector operation.
For 5 × 5 matrices that is about ten times as fast as one LAPACK call per matrix.
"""

from functools import cache
from itertools import pairwise

import numpy as np

from lr_core.arrays import Floats, Ints

_MAX_SWEEP_SIZE = 16
"""LAPACK inverts larger matrices."""
_PIVOTS_PER_LOGARITHM = 5


def matvec(matrices: Floats, vectors: Floats) -> Floats:
    return np.einsum("ij...,j...->i...", matrices, vectors)


def matmul(left: Floats, right: Floats) -> Floats:
    return np.einsum("ij...,jk...->ik...", left, right)


def compute_outer_products(vectors: Floats) -> Floats:
    return vectors[:, None] * vectors


def invert_matrices(matrices: Floats) -> tuple[Floats, Floats]:
    """Return the inverses and ln determinants of the positive definite `matrices`."""
    if len(matrices) > _MAX_SWEEP_SIZE:
        batch = np.moveaxis(matrices, (0, 1), (-2, -1))
        return np.moveaxis(np.linalg.inv(batch), (-2, -1), (0, 1)).copy(), np.linalg.slogdet(batch)[1]
    swept = matrices.copy()
    ln_determinant = np.zeros(matrices.shape[2:])
    for j in range(len(swept)):
        pivot = swept[j, j].copy()
        ratios = swept[j] / pivot
        swept -= ratios[:, None] * swept[j]
        swept[j] = swept[:, j] = ratios
        swept[j, j] = -1 / pivot
        ln_determinant += np.log(pivot)
    return -swept, ln_determinant


def pack_gaussian(precision: Floats, shift: Floats, constant: Floats) -> Floats:
    """Pack exp(c + h'u − u'Au/2) as the row-major upper triangle of [[A, h], [h', −2c]].

    A is `precision`, h is `shift` and c is `constant`. Multiplying such functions adds their packed forms.
    """
    rows = [part for j in range(len(shift)) for part in (precision[j, j:], shift[j, None])]
    return np.concatenate([*rows, -2 * constant[None]])


@cache
def _get_packed_indices(n_features: int) -> Ints:
    """Return the index in the packed form of each entry of the full matrix for `n_features`."""
    indices = np.zeros((n_features + 1, n_features + 1), dtype=np.int64)
    indices[np.triu_indices(n_features + 1)] = np.arange((n_features + 1) * (n_features + 2) // 2)
    return np.maximum(indices, indices.T)


def _get_row_views(packed: Floats, n_features: int) -> list[Floats]:
    return [packed[start:end] for start, end in pairwise([*_get_packed_indices(n_features).diagonal(), None])]


def unpack_gaussian(packed: Floats, n_features: int) -> tuple[Floats, Floats]:
    """Return the precision A and the shift h of `packed`."""
    indices = _get_packed_indices(n_features)
    return packed[indices[:-1, :-1]], packed[indices[-1, :-1]]


def sweep_gaussian(packed: Floats, n_features: int) -> Floats:
    """Overwrite A, h and c in `packed` with −A⁻¹, A⁻¹h and c + h'A⁻¹h/2, and return ln|A|."""
    rows = _get_row_views(packed, n_features)
    ln_determinant = np.zeros(packed.shape[1:])
    for j, indices in enumerate(_get_packed_indices(n_features)[:-1]):
        column = packed[indices]
        ln_determinant += np.log(column[j])
        ratios = column / column[j]
        for i, row in enumerate(rows):
            if i != j:
                row -= ratios[i] * column[i:]
        ratios[j] = -1 / column[j]
        packed[indices] = ratios
    return ln_determinant


def _split_pivots(n_features: int) -> list[slice]:
    """Group the pivots so that their products cannot overflow. A logarithm costs as much as 20 products."""
    return [
        slice(start, start + _PIVOTS_PER_LOGARITHM) for start in range(0, n_features, _PIVOTS_PER_LOGARITHM)
    ]


def integrate_gaussian(packed: Floats, n_features: int) -> Floats:
    """Return the ln integral c + h'A⁻¹h/2 − ln|A|/2, without the 2π term. Overwrites `packed`."""
    rows = _get_row_views(packed, n_features)
    for j, row in enumerate(rows[:-1]):
        ratios = row[1:] / row[0]
        for i, lower_row in enumerate(rows[j + 1 :]):
            lower_row -= ratios[i] * row[i + 1 :]
    pivots = packed[_get_packed_indices(n_features).diagonal()[:-1]]
    ln_determinant = sum(np.log(pivots[chunk].prod(axis=0)) for chunk in _split_pivots(n_features))
    return -(rows[-1][0] + ln_determinant) / 2


def logsumexp(terms: Floats) -> Floats:
    """Reduce finite `terms` over the first axis, without the overhead of scipy's general version."""
    maximum = terms.max(axis=0)
    return maximum + np.log(np.exp(terms - maximum).sum(axis=0))
