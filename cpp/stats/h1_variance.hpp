// Huber's (1973) H1 covariance of an M-estimate: s²·(XᵀX)⁻¹, with
//   s² = K²·Σψ²/((n − rank)·mean(ψ′)²)  and  K = 1 + (rank/n)·var(ψ′)/mean(ψ′)².
#pragma once

#include "base/types.hpp"

namespace huberfit {

struct CurvatureMoments {
  double mean;               // mean(ψ′)
  double relative_variance;  // var(ψ′)/mean(ψ′)²
};

// Returns s, from psi_norm = √Σψ². NaN unless n > rank and curvature.mean > 0.
double compute_h1_scale(double psi_norm, CurvatureMoments curvature, double n, double rank);

// For Huber's loss, mean(ψ′) = P(|r| ≤ τ). The fraction of residuals within a small τ overestimates
// it, since a fit can interpolate `rank` rows. So if fewer rows than this count lie within τ, the
// probability is scaled down from a wider band, which ends at this index of the sorted |r|.
double compute_min_band_count(double n, double rank);

// The moments of Huber's ψ′, given the fraction of rows with |r| ≤ band, for band ≥ τ.
CurvatureMoments compute_band_curvature(double band_fraction, double tau, double band);

// Both steps, for the residuals of a fit of `rank` coefficients.
CurvatureMoments estimate_huber_curvature(VectorIn residuals, Weights weights, double tau,
                                          double rank);

}  // namespace huberfit
