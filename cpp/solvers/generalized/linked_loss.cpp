#include "solvers/generalized/linked_loss.hpp"

#include <algorithm>
#include <cmath>

#include "base/parallel.hpp"

namespace huberfit {

void evaluate_signed_exponential(VectorIn eta, LinkValues& out) {
  out.slope = eta.array().abs().exp();
  out.value.resize(eta.size());
  out.curvature.resize(eta.size());
#pragma omp simd
  for (Index i = 0; i < eta.size(); ++i) {
    // Near zero the series avoids the cancellation in exp(x) − 1.
    const double x = std::abs(eta[i]), exp_abs = out.slope[i];
    const double series = x * (1 + x * (1. / 2 + x * (1. / 6 + x * (1. / 24 + x * (1. / 120)))));
    out.value[i] = std::copysign(x < 4e-3 ? series : exp_abs - 1, eta[i]);
    out.curvature[i] = std::copysign(exp_abs, eta[i]);
  }
}

void evaluate_exponential(VectorIn eta, LinkValues& out) {
  out.value = eta.array().exp();
  out.curvature = out.slope = out.value;
}

namespace {

constexpr Index kLinkBlock = 4096;  // rows whose link values stay in cache

}  // namespace

LinkedLoss::LinkedLoss(Vector y, Vector linked_y, InverseLink inverse, double epsilon)
    : y_(std::move(y)),
      linked_y_(std::move(linked_y)),
      inverse_(std::move(inverse)),
      epsilon_(epsilon),
      threshold_below_(rows()),
      threshold_above_(rows()) {
  LinkValues shifted;
  for (Index first = 0; first < rows(); first += kLinkBlock) {
    const Index count = std::min(kLinkBlock, rows() - first);
    inverse_(linked_y_.segment(first, count).array() - epsilon_, shifted);
    threshold_below_.segment(first, count) = y_.segment(first, count) - shifted.value;
    inverse_(linked_y_.segment(first, count).array() + epsilon_, shifted);
    threshold_above_.segment(first, count) = shifted.value - y_.segment(first, count);
  }
}

void LinkedLoss::evaluate(VectorIn eta, LinkedTerms& out) const {
  for (Vector* term :
       {&out.constant_part, &out.variable_part, &out.gradient, &out.curvature, &out.secant}) {
    term->resize(rows());
  }
  LinkValues at_eta, at_boundary;  // at η and at η + sε
  Vector shifted;
  const double epsilon = epsilon_;
  for (Index first = 0; first < rows(); first += kLinkBlock) {
    check_interrupt();
    const Index count = std::min(kLinkBlock, rows() - first);
    shifted = eta.segment(first, count);
    inverse_(shifted, at_eta);
#pragma omp simd
    for (Index k = 0; k < count; ++k) {
      shifted[k] += std::copysign(epsilon, linked_y_[first + k] - shifted[k]);
    }
    inverse_(shifted, at_boundary);
#pragma omp simd
    for (Index k = 0; k < count; ++k) {
      const Index i = first + k;
      const double delta = linked_y_[i] - eta[i], s = std::copysign(1.0, delta);
      const double mean = at_eta.value[k], slope = at_eta.slope[k], curvature = at_eta.curvature[k];
      const double below = threshold_below_[i], above = threshold_above_[i],
                   b = s > 0 ? below : above;
      const double a = s * (at_boundary.value[k] - mean), e = y_[i] - mean;
      const double a_slope = s * (at_boundary.slope[k] - slope),
                   a_curvature = s * (at_boundary.curvature[k] - curvature);
      const double inverse_a = 1 / a, c = inverse_a + 1 / b, q = e * inverse_a,
                   log_a_slope = a_slope * inverse_a;
      const double quadratic_gradient = -2 * e * c * slope - q * q * a_slope;
      const double quadratic_curvature = 2 * c * slope * slope - 2 * e * c * curvature +
                                         4 * q * slope * log_a_slope +
                                         q * q * (2 * a_slope * log_a_slope - a_curvature);
      const bool is_quadratic = std::abs(delta) <= epsilon;
      const double gradient = is_quadratic ? quadratic_gradient : -4 * s * slope - a_slope;
      out.constant_part[i] = is_quadratic ? 0 : 4 * s * y_[i] - b;
      out.variable_part[i] = is_quadratic ? e * c * e : -4 * s * mean - a;
      out.gradient[i] = gradient;
      out.curvature[i] = is_quadratic ? quadratic_curvature : -4 * s * curvature - a_curvature;
      out.secant[i] = std::abs(delta) > 1e-6 * epsilon ? -gradient / delta : 2 * c * slope * slope;
    }
  }
}

}  // namespace huberfit
