// Talworth's loss, the skipped mean: least squares within τ, and weight 0 beyond.
#include <cmath>

#include "loss/shape.hpp"

namespace huberfit {
namespace {

struct Talworth {
  static constexpr bool convex = false;

  static double value(double r, double tau) { return (std::abs(r) <= tau ? r * r : tau * tau) / 2; }
  static double psi(double r, double tau) { return std::abs(r) <= tau ? r : 0.0; }
  static double curvature(double r, double tau) { return std::abs(r) <= tau ? 1.0 : 0.0; }
};

const bool talworth_registered = register_loss<Talworth>("talworth");

}  // namespace
}  // namespace huberfit
