"""Simulated text."""

import numpy as np
from scipy import sparse


def simulate_word_counts(document_count, vocabulary_size, median_length, seed=0):
    """Simulate a document-term matrix with Zipf frequencies, log-normal lengths and 20 topics."""
    rng = np.random.default_rng(seed)
    lengths = np.maximum(rng.lognormal(np.log(median_length), 0.6, document_count).astype(int), 3)
    rows = np.repeat(np.arange(document_count), lengths)
    ranks = (3 * (vocabulary_size / 3 + 1) ** rng.random(len(rows)) - 3).astype(int)
    is_topical = (rng.random(len(rows)) < 0.3) & (ranks > 30)
    ranks = (
        ranks + is_topical * 997 * rng.integers(20, size=document_count)[rows]
    ) % vocabulary_size
    entries = np.ones(len(rows)), (rows, rng.permutation(vocabulary_size)[ranks])
    return sparse.csr_matrix(entries, shape=(document_count, vocabulary_size))
