"""Schemas of the tables that `score` writes."""

import pandera.pandas as pa

from clicklr.schemas.run_tables import ModelStageSchema, PairsSchema


class ScoredPairsSchema(PairsSchema):
    """A run's pair columns. A refused pair has the code of its refusal, and null LRs."""

    raw_log10_lr: float = pa.Field(nullable=True)
    calibrated_log10_lr: float = pa.Field(nullable=True)
    log10_lr: float = pa.Field(nullable=True)
    refusal: str = pa.Field(nullable=True)


class ScoreMetricsSchema(ModelStageSchema):
    """A run's metric columns, which are null unless there are pairs of both classes."""

    n_same: int = pa.Field(ge=0)
    n_different: int = pa.Field(ge=0)
    metric: float = pa.Field(alias=r"^(cllr|eer|dev_pav|misleading)", regex=True, ge=0, nullable=True)
