"""Two published LR methods for transcripts, as a scikit-learn script with clicklr's folds and pairs.

    python benchmarks/peers/frequent_words.py UTTERANCES.parquet [cosine|percentile-rank] [SEED]

Both use the rates of the 200 most frequent words, and were reimplemented from descriptions:

- cosine: the cosine of z-scored rates (Ishihara, 2021).
- percentile-rank: logistic regression on |a − b| / (a + b + 1) of percentile ranks (Sergidou et al., 2023).

Each pair is scored by a fit without its speakers' folds, and calibrated on inner held-out scores.
"""

import hashlib
import sys
from collections.abc import Callable
from functools import cache
from itertools import combinations_with_replacement

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression

METHODS = ("cosine", "percentile-rank")
WORD_COUNT = 200
MIN_WORDS = 400
FOLD_COUNT = 5
MAX_TRAINING_PAIRS = 20_000
CHUNK_SIZE = 20_000

type Scorer = Callable[[np.ndarray, np.ndarray], np.ndarray]


def cross_validate(utterances: pd.DataFrame, method: str, seed: int = 0) -> tuple[float, int]:
    """Return the held-out Cllr of `method` on all pairs of recordings in `utterances`, and their number."""
    recordings = utterances.groupby(["speaker", "recording"], as_index=False).agg(
        text=("text", " ".join), session=("session", "first")
    )
    counts = CountVectorizer(token_pattern=r"\[\w+\]|\w+(?:['-]\w+)*").fit_transform(recordings["text"])
    lengths = np.asarray(counts.sum(axis=1)).ravel()
    recordings, counts, lengths = (array[lengths >= MIN_WORDS] for array in (recordings, counts, lengths))
    speaker, session = recordings["speaker"].factorize()[0], recordings["session"].factorize()[0]
    digests = (hashlib.sha256(f"{seed}:{name}".encode()).digest()[:4] for name in recordings["speaker"])
    fold = np.array([int.from_bytes(digest) % FOLD_COUNT for digest in digests])
    rng = np.random.default_rng(seed)

    def list_pairs(left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        i, j = np.repeat(left, len(right)), np.tile(right, len(left))
        is_pair = ((speaker[i] != speaker[j]) | (session[i] != session[j])) & ((i < j) | (left is not right))
        return i[is_pair], j[is_pair]

    def sample_pairs(index: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        i, j = list_pairs(index, index)
        is_same = speaker[i] == speaker[j]
        is_used = is_same | (rng.random(len(i)) * len(i) < MAX_TRAINING_PAIRS)
        return i[is_used], j[is_used], is_same[is_used]

    @cache
    def fit_scorer(excluded: frozenset[int]) -> Scorer:
        training = np.flatnonzero(~np.isin(fold, list(excluded)))
        words = np.argsort(-np.asarray(counts[training].sum(axis=0)).ravel(), kind="stable")[:WORD_COUNT]
        rates = counts[:, words].toarray() / lengths[:, None]
        if method == "cosine":
            z_scores = (rates - rates[training].mean(axis=0)) / rates[training].std(axis=0)
            z_scores /= np.linalg.norm(z_scores, axis=1, keepdims=True)
            return lambda i, j: np.vecdot(z_scores[i], z_scores[j])
        reference = np.sort(rates[training], axis=0)
        ranks = np.column_stack(list(map(np.searchsorted, reference.T, rates.T, strict=True))) / len(training)

        def compute_distances(i: np.ndarray, j: np.ndarray) -> np.ndarray:
            first, second = ranks[i], ranks[j]
            return np.abs(first - second) / (first + second + 1)

        i, j, is_same = sample_pairs(training)
        classifier = LogisticRegression(class_weight="balanced", max_iter=1000)
        classifier.fit(compute_distances(i, j), is_same)
        return lambda i, j: classifier.decision_function(compute_distances(i, j))

    @cache
    def score_inner_fold(excluded: frozenset[int], inner_fold: int) -> tuple[np.ndarray, np.ndarray]:
        i, j, is_same = sample_pairs(members[inner_fold])
        return fit_scorer(excluded | {inner_fold})(i, j), is_same

    members = {index: np.flatnonzero(fold == index) for index in np.unique(fold).tolist()}
    costs, labels = [], []
    for first, second in combinations_with_replacement(members, 2):
        excluded = frozenset((first, second))
        inner = [score_inner_fold(excluded, index) for index in members if index not in excluded]
        scores, is_same = map(np.concatenate, zip(*inner, strict=True))
        calibration = LogisticRegression(class_weight="balanced").fit(scores[:, None] / scores.std(), is_same)
        all_i, all_j = list_pairs(members[first], members[second])
        for start in range(0, len(all_i), CHUNK_SIZE):
            i, j = all_i[start : start + CHUNK_SIZE], all_j[start : start + CHUNK_SIZE]
            ln_lr = calibration.decision_function(fit_scorer(excluded)(i, j)[:, None] / scores.std())
            labels.append(speaker[i] == speaker[j])
            costs.append(np.logaddexp(0, np.where(labels[-1], -ln_lr, ln_lr)) / np.log(2))
    cost, is_same = np.concatenate(costs), np.concatenate(labels)
    return float(cost[is_same].mean() + cost[~is_same].mean()) / 2, len(cost)


if __name__ == "__main__":
    method_name = sys.argv[2] if len(sys.argv) > 2 else "percentile-rank"
    cllr, pair_count = cross_validate(pd.read_parquet(sys.argv[1]), method_name, *map(int, sys.argv[3:]))
    print(f"Cllr {cllr:.3f} on {pair_count:,} pairs")
