// Builds a vectorised Loss from three scalar formulas. See loss/huber.cpp for an example.
#pragma once

#include <type_traits>

#include "loss/loss.hpp"

namespace huberfit {

// A Shape has `static constexpr bool convex` and value, psi and curvature of (r, tau). If it takes
// constants, it has a constructor from std::vector<double>. Formulas without branches vectorise.
template <class Shape>
class LossOf final : public Loss {
 public:
  explicit LossOf(Shape shape = {}) : shape_(shape) {}

  bool convex() const override { return Shape::convex; }

  void value(VectorIn r, double tau, VectorOut out) const override {
    apply_elementwise(r, out, [=, shape = shape_](double x) { return shape.value(x, tau); });
  }

  void psi(VectorIn r, double tau, VectorOut out) const override {
    apply_elementwise(r, out, [=, shape = shape_](double x) { return shape.psi(x, tau); });
  }

  void curvature(VectorIn r, double tau, VectorOut out) const override {
    apply_elementwise(r, out, [=, shape = shape_](double x) { return shape.curvature(x, tau); });
  }

  void weight(VectorIn r, double tau, VectorOut out) const override {
    apply_elementwise(r, out,
                      [=, shape = shape_](double x) { return x == 0 ? 1 : shape.psi(x, tau) / x; });
  }

 private:
  template <class Formula>
  static void apply_elementwise(VectorIn r, VectorOut out, Formula formula) {
    const Index n = r.size();
    const double* const x = r.data();
    double* const result = out.data();
#pragma omp simd
    for (Index i = 0; i < n; ++i) result[i] = formula(x[i]);
  }

  Shape shape_;
};

using LossFactory = std::unique_ptr<Loss> (*)(const std::vector<double>&);
bool add_loss(const std::string& name, LossFactory factory);

// Call once in the loss's file: `const bool registered = register_loss<Shape>("name");`
template <class Shape>
bool register_loss(const std::string& name) {
  return add_loss(name, [](const std::vector<double>& constants) -> std::unique_ptr<Loss> {
    if constexpr (std::is_constructible_v<Shape, std::vector<double>>) {
      return std::make_unique<LossOf<Shape>>(Shape(constants));
    } else {
      return std::make_unique<LossOf<Shape>>();
    }
  });
}

}  // namespace huberfit
