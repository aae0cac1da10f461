// A loss maps residuals to values and derivatives, independently of the design.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/types.hpp"

namespace huberfit {

struct ScoreSums {
  double squares;    // Σ w·ψ²
  double curvature;  // Σ w·ψ′
};

// Derivatives of f(t) = Σ w·ρ(r − t·u).
struct LineSums {
  double negative_slope;  // −f′(t) = Σ w·ψ·u
  double curvature;       // f″(t) = Σ w·ψ′·u²
};

// ρ_τ(r) = τ²·ρ(r/τ), with τ in the units of r, scaled so that ψ = ρ′ is r near zero.
class Loss {
 public:
  virtual ~Loss() = default;

  virtual bool convex() const = 0;

  virtual void value(VectorIn r, double tau, VectorOut out) const = 0;      // ρ
  virtual void psi(VectorIn r, double tau, VectorOut out) const = 0;        // ψ
  virtual void curvature(VectorIn r, double tau, VectorOut out) const = 0;  // ψ′
  virtual void weight(VectorIn r, double tau, VectorOut out) const = 0;     // ψ/r, and 1 at r = 0

  // Single-pass reductions for the solvers. The second also writes out = w·ψ.
  double sum_values(VectorIn r, Weights w, double tau) const;  // Σ w·ρ
  ScoreSums compute_scores(VectorIn r, Weights w, double tau, VectorOut out) const;
  LineSums sum_along_line(VectorIn r, VectorIn u, double t, Weights w, double tau) const;
};

const Loss& get_huber_loss();

// Returns the loss registered as `name` (see loss/shape.hpp). `constants` are its parameters other
// than τ.
std::unique_ptr<Loss> make_loss(const std::string& name, const std::vector<double>& constants = {});
std::vector<std::string> get_loss_names();

}  // namespace huberfit
