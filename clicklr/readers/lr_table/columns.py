"""The columns of an LR table, and its array form."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np

from clicklr.schemas.errors import InputError, Problem
from lr_core.arrays import Bools, Floats, Ints

LR_COLUMNS = ("log10_lr", "lr")
CLASS_COLUMNS = ("same_source", "same_speaker")
SPEAKER_COLUMNS = ("control_speaker", "recovered_speaker")


@dataclass(frozen=True)
class LabelledLrs:
    """Log10 LRs with their true classes."""

    log10_lr: Floats
    same_source: Bools
    speakers: tuple[Ints, Ints] | None
    """The control and recovered speaker index of each row, numbered in order of speaker id."""
    warnings: tuple[Problem, ...] = ()


def select_columns(names: Collection[str]) -> dict[str, str] | None:
    """Map each schema column to one of `names`, or return None if the LR or class column is missing.

    The keys are in the order LR, class, speakers.
    """
    lr_column = next((name for name in LR_COLUMNS if name in names), None)
    class_column = next((name for name in CLASS_COLUMNS if name in names), None)
    if lr_column is None or class_column is None:
        return None
    columns = {lr_column: lr_column, "same_source": class_column}
    if all(name in names for name in SPEAKER_COLUMNS):
        columns |= {name: name for name in SPEAKER_COLUMNS}
    return columns


def check_speakers(lrs: LabelledLrs, locate_row: Callable[[int], tuple[str, int]]) -> None:
    """Reject a row of `lrs` whose speakers contradict its class. `locate_row` gives its file and row."""
    if lrs.speakers is None:
        return
    is_contradictory = np.equal(*lrs.speakers) != lrs.same_source
    if not is_contradictory.any():
        return
    index = int(is_contradictory.argmax())
    if lrs.same_source[index]:
        message = "is labelled same source, but names two speakers"
    else:
        message = "is labelled different source, but names one speaker twice"
    advice = "Correct the row, or remove the speaker columns to compute no intervals"
    file, row = locate_row(index)
    raise InputError([Problem(f"{message}. {advice}", file, row, code="contradictory_speakers")])
