"""A run's table of performance by the length of the recovered sample."""

import pandas as pd

from clicklr.schemas.run_tables import LadderSchema
from lr_core.validation.ladder import Ladder


def build_ladder_table(ladder: Ladder, unit: str) -> pd.DataFrame:
    """Tabulate the validations of `ladder`, whose lengths are in `unit`."""
    validations = [("truncated", validation) for validation in ladder.lengths]
    if ladder.pooled:
        validations.append(("pooled", ladder.pooled))
    return LadderSchema.from_rows(
        (
            kind,
            validation.length,
            unit,
            validation.speaker_count,
            validation.same_pair_count,
            validation.different_pair_count,
            validation.metrics.cllr,
            validation.cllr_low,
            validation.cllr_high,
            validation.metrics.cllr_cal,
            validation.metrics.misleading_same,
            validation.metrics.misleading_different,
            *validation.bounds,
            validation.is_informative,
        )
        for kind, validation in validations
    )
