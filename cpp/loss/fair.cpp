// The fair loss: weight 1/(1 + u) for u = |r|/τ.
#include <algorithm>
#include <cmath>

#include "loss/shape.hpp"

namespace huberfit {
namespace {

struct Fair {
  static constexpr bool convex = true;

  static double value(double r, double tau) {
    const double u = std::min(std::abs(r) / tau, 1e300);
    if (u < 1e-4) return r * r * (0.5 - u / 3 + u * u / 4);  // where u − log(1 + u) cancels
    return tau * (std::abs(r) - tau * std::log1p(u));
  }
  static double psi(double r, double tau) { return tau * (r / (tau + std::abs(r))); }
  static double curvature(double r, double tau) {
    const double weight = tau / (tau + std::abs(r));
    return weight * weight;
  }
};

const bool fair_registered = register_loss<Fair>("fair");

}  // namespace
}  // namespace huberfit
