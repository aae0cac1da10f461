// The pseudo-Huber loss: τ²·(t − 1) with t = √(1 + (r/τ)²), computed as r²/(1 + t).
#include <algorithm>
#include <cmath>

#include "loss/shape.hpp"

namespace huberfit {
namespace {

struct PseudoHuber {
  static constexpr bool convex = true;

  // Beyond 1e100·τ, ψ is ±τ to machine precision, and t would overflow.
  static double clamp_residual(double r, double tau) {
    return std::max(std::min(r, 1e100 * tau), -1e100 * tau);
  }
  static double compute_root(double r, double tau) {
    const double u = clamp_residual(r, tau) / tau;
    return std::sqrt(1 + u * u);
  }
  static double value(double r, double tau) {
    return r * (clamp_residual(r, tau) / (1 + compute_root(r, tau)));
  }
  static double psi(double r, double tau) { return clamp_residual(r, tau) / compute_root(r, tau); }
  static double curvature(double r, double tau) {
    const double t = compute_root(r, tau);
    return 1 / (t * t * t);
  }
};

const bool pseudo_huber_registered = register_loss<PseudoHuber>("pseudo-huber");

}  // namespace
}  // namespace huberfit
