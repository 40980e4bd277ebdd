"""A restriction on which different-speaker combinations are pairs."""

from dataclasses import dataclass

from lr_core.arrays import Bools, Ints


@dataclass(frozen=True)
class Strata:
    """A partition of the samples, and the pairs of strata between which different speakers are compared.

    Attributes
    ----------
    index : ndarray of shape (n_samples,)
        Stratum of each sample.
    matrix : ndarray of bool of shape (n_strata, n_strata)
        Whether control samples of one stratum are paired with recovered samples of another.
    """

    index: Ints
    matrix: Bools

    def take(self, sample_indices: Ints) -> Strata:
        return Strata(self.index[sample_indices], self.matrix)

    def is_paired(self, control: Ints, recovered: Ints) -> Bools:
        """Look up the samples at `control` and `recovered`, which are broadcast together."""
        return self.matrix[self.index[control], self.index[recovered]]
