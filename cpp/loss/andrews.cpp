// Andrews' wave: ψ = τ·sin(r/τ) within ±πτ, and 0 beyond.
#include <cmath>
#include <numbers>

#include "loss/shape.hpp"

namespace huberfit {
namespace {

struct Andrews {
  static constexpr bool convex = false;

  static bool is_within_cutoff(double r, double tau) {
    return std::abs(r) < std::numbers::pi * tau;
  }
  static double value(double r, double tau) {
    const double half = is_within_cutoff(r, tau) ? tau * std::sin(r / tau / 2) : tau;
    return 2 * half * half;
  }
  static double psi(double r, double tau) {
    return is_within_cutoff(r, tau) ? tau * std::sin(r / tau) : 0;
  }
  static double curvature(double r, double tau) {
    return is_within_cutoff(r, tau) ? std::cos(r / tau) : 0;
  }
};

const bool andrews_registered = register_loss<Andrews>("andrews");

}  // namespace
}  // namespace huberfit
