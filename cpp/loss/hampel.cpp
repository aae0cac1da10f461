// Hampel's three-part loss: |ψ| rises to τ, stays there up to b·τ, and falls to 0 at c·τ.
#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "loss/shape.hpp"

namespace huberfit {
namespace {

struct Hampel {
  static constexpr bool convex = false;

  explicit Hampel(const std::vector<double>& constants) {
    if (constants.empty()) return;
    if (constants.size() != 2 || !(1 <= constants[0] && constants[0] < constants[1])) {
      throw std::invalid_argument("Hampel's loss needs corners a, b, c with 0 < a <= b < c");
    }
    b = constants[0];
    c = constants[1];
  }

  double value(double r, double tau) const {
    const double magnitude = std::min(std::abs(r), c * tau), rising = std::min(magnitude, tau);
    const double falling = std::max(magnitude - b * tau, 0.0);
    return rising * (magnitude - rising / 2) - falling * falling / (2 * (c - b));
  }
  double psi(double r, double tau) const {
    const double descending_psi = std::max(c * tau - std::abs(r), 0.0) / (c - b);
    return std::copysign(std::min(std::min(std::abs(r), tau), descending_psi), r);
  }
  double curvature(double r, double tau) const {
    const double magnitude = std::abs(r);
    return magnitude <= tau                                  ? 1.0
           : ((magnitude > b * tau) & (magnitude < c * tau)) ? -1 / (c - b)
                                                             : 0.0;
  }

  double b = 2, c = 4;
};

const bool hampel_registered = register_loss<Hampel>("hampel");

}  // namespace
}  // namespace huberfit
