// Welsch's loss: weight exp(−u²) for u = r/τ.
#include <algorithm>
#include <cmath>

#include "loss/shape.hpp"

namespace huberfit {
namespace {

struct Welsch {
  static constexpr bool convex = false;

  // Capped where exp(−u²) is already 0.
  static double compute_squared_ratio(double r, double tau) {
    return std::min((r / tau) * (r / tau), 1e3);
  }
  static double value(double r, double tau) {
    return -tau * tau * std::expm1(-compute_squared_ratio(r, tau)) / 2;
  }
  static double psi(double r, double tau) { return r * std::exp(-compute_squared_ratio(r, tau)); }
  static double curvature(double r, double tau) {
    const double v = compute_squared_ratio(r, tau);
    return (1 - 2 * v) * std::exp(-v);
  }
};

const bool welsch_registered = register_loss<Welsch>("welsch");

}  // namespace
}  // namespace huberfit
