"""A dense matrix stored as a sparse one plus one of low rank, whose products cost far less."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
lazy from scipy import sparse

type Matrix = NDArray[np.floating]

_CHUNK_ROW_COUNT = 128
"""Rows per pass of `to_unit_rows`, to suit the CPU cache."""


def _replace_entries(matrix: sparse.csr_array, entries: Matrix) -> sparse.csr_array:
    return sparse.csr_array((entries, matrix.indices, matrix.indptr), shape=matrix.shape)


@dataclass(frozen=True)
class SparsePlusLowRank:
    """The matrix `sparse_part + left @ right`. All three, and the operands of its methods, have one dtype.

    Attributes
    ----------
    sparse_part : sparse array of shape (n_rows, n_columns)
        Without duplicate entries.
    left : ndarray of shape (n_rows, rank)
    right : ndarray of shape (rank, n_columns)
    """

    sparse_part: sparse.csr_array
    left: Matrix
    right: Matrix

    __array_ufunc__ = None  # Makes `ndarray @ self` call `__rmatmul__`.

    def __len__(self) -> int:
        return len(self.left)

    def __matmul__(self, columns: Matrix) -> Matrix:
        product: Matrix = self.sparse_part @ columns
        product += self.left @ (self.right @ columns)
        return product

    def __rmatmul__(self, rows: Matrix) -> Matrix:
        product: Matrix = self.sparse_part.T @ rows.T
        product += self.right.T @ (rows @ self.left).T
        return product.T

    def combine_rows(self, combinations: sparse.csr_array) -> Self:
        """Compute `combinations @ self`."""
        return type(self)(combinations @ self.sparse_part, combinations @ self.left, self.right)

    def subtract_product(self, left: Matrix, right: Matrix) -> Self:
        """Compute `self - left @ right`."""
        return type(self)(self.sparse_part, np.hstack([self.left, -left]), np.vstack([self.right, right]))

    def standardize_columns(self, means: Matrix, scales: Matrix) -> Self:
        """Compute `(self - means) / scales`."""
        ones = np.ones((len(self), 1), self.left.dtype)
        return self.subtract_product(ones, means[None]).scale_columns(1 / scales)

    def scale_columns(self, factors: Matrix) -> Self:
        """Compute `self * factors`."""
        entries = self.sparse_part.data * factors.take(self.sparse_part.indices)
        return type(self)(_replace_entries(self.sparse_part, entries), self.left, self.right * factors)

    def shrink_directions(self, basis: Matrix) -> Self:
        """Compute `self - self @ basis @ basis.T`."""
        return self.subtract_product(self @ basis, basis.T)

    def sum_squared_rows(self, weights: Matrix) -> Matrix:
        """Compute `weights @ self**2`."""
        weighted_left = self.left * weights[:, None]
        cross_terms: Matrix = self.sparse_part.T @ weighted_left
        factors: Matrix = 2 * cross_terms.T + (weighted_left.T @ self.left) @ self.right
        sums: Matrix = weights @ _replace_entries(self.sparse_part, self.sparse_part.data**2)
        sums += (factors * self.right).sum(axis=0)
        return sums

    def to_unit_rows(self) -> Matrix:
        """Convert to a dense array, and scale each row to unit norm."""
        dense = np.empty(self.sparse_part.shape, self.left.dtype)
        for start in range(0, len(self), _CHUNK_ROW_COUNT):
            end = start + _CHUNK_ROW_COUNT
            rows = np.matmul(self.left[start:end], self.right, out=dense[start:end])
            row_starts = self.sparse_part.indptr[start : end + 1]
            entries = slice(row_starts[0], row_starts[-1])
            positions = np.repeat(np.arange(0, rows.size, rows.shape[1]), np.diff(row_starts))
            positions += self.sparse_part.indices[entries]
            np.add.at(rows.reshape(-1, copy=False), positions, self.sparse_part.data[entries])
            norms: Matrix = np.sqrt(np.vecdot(rows, rows))
            rows *= 1 / norms.clip(min=1e-9)[:, None]
        return dense
