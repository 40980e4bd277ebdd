"""The interface of an LR model."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from lr_core.arrays import Floats
from lr_core.samples import Samples

type Rows = Any
"""One row per sample, indexable as an array is. Each model declares its own type, usually `Floats`."""


@dataclass(frozen=True)
class FitOptions:
    """Options for `Model.fit`. Each model ignores those that do not apply to it.

    Attributes
    ----------
    seed : int
        Seed of all subsampling.
    prior_fit : {"likelihood", "moments"}
        Estimator of the conjugate models' priors.
    priors : mapping of (model name, feature) to tuple of float
        Fixed priors, which replace the fitted ones.
    density : {"normal", "kernel", "multikernel"}
        Between-speaker density of the hierarchical models.
    bandwidth : float or None
        Bandwidth of the kernel density. None selects Silverman's rule.
    autocorrelation : bool
        Whether the hierarchical models fit a lag-1 autocorrelation of minutes.
    significance : float
        Significance level of the two-stage model's test.
    """

    seed: int = 0
    prior_fit: Literal["likelihood", "moments"] = "likelihood"
    priors: Mapping[tuple[str, str], tuple[float, ...]] = field(default_factory=dict)
    density: Literal["normal", "kernel", "multikernel"] = "multikernel"
    bandwidth: float | None = None
    autocorrelation: bool = True
    significance: float = 0.05


class Parameter(NamedTuple):
    """A fitted parameter: one row of priors.parquet."""

    feature: str
    name: str
    value: float
    standard_error: float | None = None


@dataclass(frozen=True)
class Model(ABC):
    """A fitted LR model: it reduces each sample to a profile, and scores pairs of profiles.

    Attributes
    ----------
    name : str
        The model's name in settings and stored files.
    input_kind : {"counts", "measurements", "transcripts"}
        The kind of input that the model reads.
    is_multivariate : bool
        Whether one instance covers all features. Otherwise each feature has its own instance.
    has_session_effect : bool
        Whether the model estimates variation between sessions. If so, it is fitted on one recording per
        session.
    stored_fields : mapping of str to str
        Each key in system.json, and the field that it stores. Released keys never change.
    """

    name: ClassVar[str]
    input_kind: ClassVar[Literal["counts", "measurements", "transcripts"]] = "counts"
    is_multivariate: ClassVar[bool] = False
    has_session_effect: ClassVar[bool] = False
    stored_fields: ClassVar[Mapping[str, str]]

    @staticmethod
    @abstractmethod
    def compute_profiles(samples: Samples) -> Rows:
        """Compute the sufficient statistics of each sample. Samples with equal profiles are scored once.

        Parameters
        ----------
        samples : Samples
            Samples with this model's features.

        Returns
        -------
        ndarray of shape (n_samples, n_statistics)
        """

    @classmethod
    @abstractmethod
    def fit(cls, samples: Samples, options: FitOptions) -> Self:
        """Fit the model. The result is deterministic and independent of the order of `samples`.

        Parameters
        ----------
        samples : Samples
            Training samples. Each counts as one recording of its speaker.
        options : FitOptions
            Estimator options.

        Returns
        -------
        Model
            The fitted model.
        """

    @abstractmethod
    def score_blocks(self, control: Rows, recovered: Rows) -> Floats:
        """Score every control row against every recovered row, within each block.

        A single block has n_blocks = 1, and a list of pairs has n_control = n_recovered = 1.

        Parameters
        ----------
        control : ndarray of shape (n_blocks, n_control, n_values)
            Rows from `prepare_profiles`.
        recovered : ndarray of shape (n_blocks, n_recovered, n_values)
            Rows from `prepare_profiles`.

        Returns
        -------
        ndarray of shape (n_blocks, n_control, n_recovered)
            Uncalibrated log10 LRs, finite and symmetric in the two samples.
        """

    def score_guarded_blocks(self, control: Rows, recovered: Rows) -> tuple[Floats, Floats | None]:
        """Return `score_blocks`, and the fraction of each log LR that the model's own guard retains.

        The fractions have a first axis of 2: for a positive and for a negative log LR. Zeros are a refusal.
        A model without a guard returns None.
        """
        return self.score_blocks(control, recovered), None

    @abstractmethod
    def get_parameters(self, features: Sequence[str]) -> list[Parameter]:
        """Return the fitted parameters for the report, labelled with the names in `features`."""

    def prepare_profiles(self, profiles: Rows) -> Rows:
        """Precompute the terms of the score that depend on only one row of `profiles`."""
        return profiles

    def pool_samples(self, samples: Samples) -> Floats:
        """Return one prepared row for `samples` of one speaker. By default their profiles are summed."""
        return self.prepare_profiles(self.compute_profiles(samples).sum(axis=0, keepdims=True))

    def compare_samples(self, control: Samples, recovered: Samples) -> float:
        """Return the log10 LR of the pooled `control` samples against the pooled `recovered` samples."""
        control_row, recovered_row = self.pool_samples(control), self.pool_samples(recovered)
        return float(self.score_blocks(control_row[None], recovered_row[None]).item())

    def compare_guarded_samples(self, control: Samples, recovered: Samples) -> tuple[float, Floats | None]:
        """Return `compare_samples`, and the retained fractions as in `score_guarded_blocks`."""
        return self.compare_samples(control, recovered), None

    def select_features(self, columns: Sequence[int]) -> Self:
        """Return the marginal model of the features at `columns`. Multivariate models override this."""
        return self

    @property
    def discloses_speakers(self) -> bool:
        """Whether the parameters contain values of individual training speakers."""
        return False

    @property
    def is_null(self) -> bool:
        """Whether speakers differ no more than counting noise explains, so that every LR is 1."""
        return False

    def to_dict(self) -> dict[str, Any]:
        """Return the parameters as JSON values, under the keys of `stored_fields`."""
        return dump_fields(self, self.stored_fields)

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        """Restore a model from `stored`, the result of `to_dict`."""
        return cls(**load_fields(stored, cls.stored_fields))


def dump_fields(instance: object, stored_fields: Mapping[str, str]) -> dict[str, Any]:
    """Convert the fields of `instance` to JSON values. `stored_fields` maps each key to a field name."""
    return {key: np.asarray(getattr(instance, name)).tolist() for key, name in stored_fields.items()}


def load_fields(stored: Mapping[str, Any], stored_fields: Mapping[str, str]) -> dict[str, Any]:
    """Invert `dump_fields`: convert `stored` to constructor arguments, with lists as arrays."""
    return {
        name: np.array(stored[key]) if isinstance(stored[key], list) else stored[key]
        for key, name in stored_fields.items()
    }
