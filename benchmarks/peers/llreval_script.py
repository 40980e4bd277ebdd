"""Baseline script: Cllr, Cllr_min and EER of a Parquet table of LRs.

Usage: python llreval_script.py LRS.parquet
"""

import json
import sys

import numpy as np
import pyarrow.parquet as pq
from llreval.quick_eval import scoreslabels_2_eer_cllr_mincllr

table = pq.read_table(sys.argv[1], columns=["log10_lr", "same_source"])
ln_lr = table["log10_lr"].to_numpy() * np.log(10)
eer, cllr, cllr_min = scoreslabels_2_eer_cllr_mincllr(ln_lr, table["same_source"].to_numpy().astype(int))
print(json.dumps({"cllr": cllr, "cllr_min": cllr_min, "eer": eer}))
