"""The `ngram` model: a calibrated score of word and word-pair rates, with guards against mismatch."""
