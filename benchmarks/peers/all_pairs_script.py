"""Baseline script: a numpy Poisson-gamma LR for every pair, and llreval's metrics of them.

It has no folds, calibration, bounds, intervals or report, so it does far less than `clicklr recalibrate`.

Usage: python all_pairs_script.py COUNTS.parquet
"""

import sys

import numpy as np
import pandas as pd
from llreval.quick_eval import tarnon_2_eer_cllr_mincllr
from scipy.special import gammaln

minutes = pd.read_parquet(sys.argv[1], columns=["speaker", "recording", "clicks"])
recordings = minutes.groupby(["speaker", "recording"])["clicks"].agg(["sum", "size"])
t, k = recordings.to_numpy(dtype=float).T
speaker = recordings.index.codes[0]
mean, variance = np.mean(t / k), np.var(t / k) - np.mean(t / k**2)
alpha, beta = mean**2 / variance, mean / variance


def compute_ln_marginal(t: np.ndarray, k: np.ndarray) -> np.ndarray:
    return gammaln(alpha + t) - gammaln(alpha) + alpha * np.log(beta) - (alpha + t) * np.log(beta + k)


i, j = np.triu_indices(len(t), 1)
ln_marginals = compute_ln_marginal(t, k)
ln_lr = compute_ln_marginal(t[i] + t[j], k[i] + k[j]) - ln_marginals[i] - ln_marginals[j]
is_same = speaker[i] == speaker[j]
print(tarnon_2_eer_cllr_mincllr(ln_lr[is_same], ln_lr[~is_same]))
