// Tail probabilities as natural logarithms, so that none underflows.
#pragma once

namespace huberfit {

// log P(Z > z)
double compute_log_normal_tail(double z);

// log P(|T| > |t|) for Student's t with `df` degrees of freedom, and its inverse on t ≥ 0.
double compute_log_t_pvalue(double t, double df);
double invert_log_t_pvalue(double log_p, double df);

}  // namespace huberfit
