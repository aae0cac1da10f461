// Huber's loss for r > 0, and zero below. With r = 1 − margin and τ = 2 it is half of Zhang's
// modified Huber loss for classification.
#include "loss/shape.hpp"

namespace huberfit {
namespace {

struct OneSidedHuber {
  static constexpr bool convex = true;

  static double psi(double r, double tau) {
    const double capped = r < tau ? r : tau;
    return capped > 0 ? capped : 0;
  }
  static double value(double r, double tau) { return psi(r, tau) * (r - psi(r, tau) / 2); }
  static double curvature(double r, double tau) { return psi(r, tau) == r ? 1.0 : 0.0; }
};

const bool one_sided_huber_registered = register_loss<OneSidedHuber>("one_sided_huber");

}  // namespace
}  // namespace huberfit
