// The logistic loss: ρ = τ²·log cosh(r/τ), so ψ = τ·tanh(r/τ).
#include <cmath>
#include <numbers>

#include "loss/shape.hpp"

namespace huberfit {
namespace {

struct Logistic {
  static constexpr bool convex = true;

  static double value(double r, double tau) {
    if (std::abs(r) > 20 * tau) return tau * (std::abs(r) - tau * std::numbers::ln2);
    const double half = std::sinh(r / tau / 2);  // cosh u = 1 + 2·sinh²(u/2)
    return tau * tau * std::log1p(2 * half * half);
  }
  static double psi(double r, double tau) { return tau * std::tanh(r / tau); }
  static double curvature(double r, double tau) {
    const double slope = std::tanh(r / tau);
    return 1 - slope * slope;
  }
};

const bool logistic_registered = register_loss<Logistic>("logistic");

}  // namespace
}  // namespace huberfit
