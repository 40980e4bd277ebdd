"""Fit lir's two-level model on square-root counts and score PAIRS pairs. Run it in lir's environment.

Usage: python lir_script.py COUNTS.csv PAIRS
"""

import csv
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from lir.lrsystems.two_level import TwoLevelModelNormalKDE

FEATURES = ("clicks", "uh", "um", "laughs", "coughs")

recordings = defaultdict(list)
with Path(sys.argv[1]).open(newline="") as file:
    for row in csv.DictReader(file):
        recordings[row["speaker"], row["recording"]].append([float(row[name]) for name in FEATURES])
minutes = np.sqrt([rows[:4] for rows in recordings.values()])
speaker = np.unique([speaker for speaker, _ in recordings], return_inverse=True)[1]

model = TwoLevelModelNormalKDE().fit_on_unpaired_instances(np.vstack(minutes), np.repeat(speaker, 4))
i, j = np.random.default_rng(0).integers(len(minutes), size=(2, int(sys.argv[2])))
print(model.transform(minutes[i], minutes[j]).mean())
