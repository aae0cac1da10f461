// Row screening for a very small τ, after Portnoy and Koenker (1997).
#pragma once

#include "solvers/unpenalised/iterate.hpp"

namespace huberfit {

// From a minimum at iterate.tau, moves to the minimum at the smaller `tau` by fitting only the rows
// with small residuals. Returns false, with `iterate` unchanged, if there are too many such rows or
// the other residuals change sign.
bool solve_with_screening(Iterate& iterate, double tau, RegressionOptions options, int& iterations);

}  // namespace huberfit
