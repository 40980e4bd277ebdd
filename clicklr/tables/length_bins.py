"""The bins of sample length by which a run's breakdown table groups pairs."""

import numpy as np

from lr_core.arrays import Floats, Ints

_BIN_EDGES = {
    "minutes": (1, 2, 3, 4, 6, 10, 20, 60),
    "words": (1, 200, 400, 600, 1000, 2000, 5000),
}
"""Lower edge of each bin, by unit."""


def find_lower_edges(lengths: Floats | Ints, unit: str) -> Ints:
    """Return the lower edge of the bin of each of `lengths`, in `unit`: "minutes" or "words"."""
    edges = np.array(_BIN_EDGES[unit])
    return edges[np.searchsorted(edges, lengths.clip(min=1), side="right") - 1]


def format_length_bin(length: float, unit: str) -> str:
    """Return the `value` of the breakdown row for pairs whose shorter sample has `length`."""
    low = int(find_lower_edges(np.array([length]), unit)[0])
    high = next((edge - 1 for edge in _BIN_EDGES[unit] if edge > low), None)
    if high is None:
        return f"{low} or more"
    return str(low) if high == low else f"{low} to {high}"
