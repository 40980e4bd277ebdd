"""Agreement between coders, from the long table that holds every coding."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from clicklr.schemas.cells import to_numbers
from clicklr.tables import codings
from clicklr.tables.columns import normalize_column_name
from lr_core.arrays import Ints
from lr_core.diagnostics.agreement import Estimate, compute_icc, compute_rate_ratio
from lr_core.samples import Samples

UNNAMED_CODER = "(unnamed)"
AGREEMENT_DTYPES = {
    **dict.fromkeys(("first_coder", "second_coder", "feature"), "str"),
    "recording_count": "int64",
    **dict.fromkeys(
        ("icc", "icc_low", "icc_high", "rate_ratio", "rate_ratio_low", "rate_ratio_high"), "float64"
    ),
}


class CoderPair(NamedTuple):
    """The recordings that two coders both coded, cut to the minutes that both have."""

    coders: tuple[str, str]
    first_indices: Ints
    """Index of each of the first coder's codings among all codings."""
    first: Samples
    second: Samples


def read_codings(table: pd.DataFrame, columns: Sequence[str]) -> tuple[pd.DataFrame, Samples]:
    """Return the summary of each coding in `table`, and each coding as a sample of `columns`."""
    summary = codings.summarize_codings(table)
    values = np.full((len(table), len(columns)), np.nan)
    for index, name in enumerate(map(normalize_column_name, columns)):
        if name in table:
            values[:, index] = to_numbers(table[name])
    speaker = summary["speaker"].factorize()[0]
    seconds = table["seconds"].fillna(60).to_numpy(float) if "seconds" in table else None
    return summary, Samples(
        values, summary["minutes"].to_numpy(np.int64), speaker, tuple(columns), seconds=seconds
    )


def iter_coder_pairs(summary: pd.DataFrame, samples: Samples) -> Iterator[CoderPair]:
    """Yield each pair of coders in name order. Codings with different time bases are not comparable."""
    keys = [*codings.RECORDING_KEY, "time_base"]
    rows = summary[keys].assign(coder=summary["coder"].fillna(UNNAMED_CODER), index=np.arange(len(summary)))
    rows = rows[rows.duplicated(keys, keep=False)]
    pairs = rows.merge(rows, on=keys, suffixes=("_first", "_second"))
    for coders, group in pairs[pairs["coder_first"] < pairs["coder_second"]].groupby(
        ["coder_first", "coder_second"]
    ):
        first, second = group["index_first"].to_numpy(), group["index_second"].to_numpy()
        lengths = np.minimum(samples.segment_counts[first], samples.segment_counts[second])
        yield CoderPair(coders, first, samples.take(first, lengths), samples.take(second, lengths))


def build_agreement_table(
    table: pd.DataFrame, features: Sequence[str], measurements: Sequence[str] = ()
) -> pd.DataFrame:
    """Compare the per-recording rates of each pair of coders in `table`. A measurement has no rate ratio."""
    rows = []
    if table["coder"].notna().any():
        for pair in iter_coder_pairs(*read_codings(table, [*features, *measurements])):
            for column, feature in enumerate(pair.first.features):
                first, second = pair.first.rates[:, column], pair.second.rates[:, column]
                is_coded = ~np.isnan(first + second)
                if not is_coded.any():
                    continue
                first, second, exposure = first[is_coded], second[is_coded], pair.first.exposure[is_coded]
                ratio = Estimate()
                if feature in features:
                    ratio = compute_rate_ratio(
                        first * exposure, second * exposure, pair.first.speaker[is_coded]
                    )
                rows.append((*pair.coders, feature, len(first), *compute_icc(first, second), *ratio))
    return pd.DataFrame(rows, columns=list(AGREEMENT_DTYPES)).astype(AGREEMENT_DTYPES)
