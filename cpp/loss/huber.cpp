// Huber's loss: r²/2 within τ, and τ|r| − τ²/2 beyond. τ = ∞ is least squares.
#include <cmath>

#include "loss/shape.hpp"

namespace huberfit {
namespace {

struct Huber {
  static constexpr bool convex = true;

  static double psi(double r, double tau) {
    const double capped = r < tau ? r : tau;
    return capped > -tau ? capped : -tau;
  }
  static double value(double r, double tau) { return psi(r, tau) * (r - psi(r, tau) / 2); }
  static double curvature(double r, double tau) { return std::abs(r) <= tau ? 1.0 : 0.0; }
};

const bool huber_registered = register_loss<Huber>("huber");

}  // namespace

const Loss& get_huber_loss() {
  static const LossOf<Huber> loss;
  return loss;
}

}  // namespace huberfit
