// The Cauchy loss: weight 1/(1 + u²) for u = r/τ.
#include <algorithm>
#include <cmath>

#include "loss/shape.hpp"

namespace huberfit {
namespace {

struct Cauchy {
  static constexpr bool convex = false;

  static double weight(double r, double tau) { return 1 / (1 + (r / tau) * (r / tau)); }
  static double value(double r, double tau) {
    const double u = std::min(std::abs(r) / tau, 1e150);  // so that u² is finite
    return tau * tau * std::log1p(u * u) / 2;
  }
  static double psi(double r, double tau) { return r * weight(r, tau); }
  static double curvature(double r, double tau) {
    return weight(r, tau) * (2 * weight(r, tau) - 1);
  }
};

const bool cauchy_registered = register_loss<Cauchy>("cauchy");

}  // namespace
}  // namespace huberfit
