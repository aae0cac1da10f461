// Tukey's bisquare: weight (1 − u²)² for u = r/τ within ±1, and 0 beyond, where ρ is τ²/6.
#include "loss/shape.hpp"

namespace huberfit {
namespace {

struct Bisquare {
  static constexpr bool convex = false;

  static double compute_squared_ratio(double r, double tau) {
    const double u = r * (1 / tau);
    return u * u < 1 ? u * u : 1;
  }
  static double value(double r, double tau) {
    const double v = compute_squared_ratio(r, tau), x = v < 1 ? r : tau;
    return x * x * (0.5 - v * (0.5 - v * (1.0 / 6)));
  }
  static double psi(double r, double tau) {
    const double complement = 1 - compute_squared_ratio(r, tau);
    return r * complement * complement;
  }
  static double curvature(double r, double tau) {
    const double v = compute_squared_ratio(r, tau);
    return (1 - v) * (1 - 5 * v);
  }
};

const bool bisquare_registered = register_loss<Bisquare>("bisquare");

}  // namespace
}  // namespace huberfit
