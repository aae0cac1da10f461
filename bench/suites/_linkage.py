"""Simulated genotypes in linkage disequilibrium."""

import numpy as np

from huberfit._utils.arrays import Floats


def simulate_linked_genotypes(
    rng: np.random.Generator, variants: int, samples: int, switch: float = 0.03
) -> Floats:
    """Return variants × samples genotypes from a Markov chain along each haplotype.

    A haplotype carries ALT where its latent uniform value is below the allele frequency. The value
    is redrawn with probability `switch` at each variant.
    """
    latent, calls = rng.random((2, samples)), np.empty((variants, samples))
    for row, frequency in zip(calls, rng.uniform(0.05, 0.95, variants), strict=True):
        latent = np.where(rng.random(latent.shape) < switch, rng.random(latent.shape), latent)
        row[:] = (latent < frequency).sum(axis=0)
    return calls
