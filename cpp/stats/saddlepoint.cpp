#include "stats/saddlepoint.hpp"

#include <Eigen/LU>
#include <cmath>

#include "stats/distributions.hpp"

namespace huberfit {
namespace {

// This fraction of the variance is normal noise. ψ is bounded and has atoms at ±τ, so without it
// there would be no saddlepoint at the largest possible score, which rare variants do reach.
constexpr double kSmoothing = 1e-3;

// Sums of powers of the distance from a bin's middle.
struct BinMoments {
  double count = 0, first = 0, second = 0, third = 0;
};

void add_gauss_points(const BinMoments& bin, double middle, double width, Atoms& atoms) {
  if (bin.count == 0) return;
  const double mean = bin.first / bin.count, variance = bin.second / bin.count - mean * mean;
  if (variance < 1e-10) return atoms.push_back({middle + width * mean, bin.count});
  const double centre_offset =
      (bin.third / bin.count - mean * (3 * variance + mean * mean)) / variance / 2;
  const double half_distance = std::sqrt(centre_offset * centre_offset + variance);
  for (const double offset : {-half_distance, half_distance}) {
    atoms.push_back({middle + width * (mean + centre_offset + offset),
                     bin.count * (1 - centre_offset / offset) / 2});
  }
}

// With mean 0, variance 1 and weights that are positive and sum to 1.
Atoms standardise_atoms(Atoms atoms) {
  std::erase_if(atoms, [](const Atom& atom) { return !(atom.weight > 0); });
  double total = 0, mean = 0, variance = 0;
  for (const Atom& atom : atoms) total += atom.weight;
  for (Atom& atom : atoms) mean += (atom.weight /= total) * atom.value;
  for (Atom& atom : atoms) atom.value -= mean;
  for (const Atom& atom : atoms) variance += atom.weight * atom.value * atom.value;
  for (Atom& atom : atoms) atom.value /= std::sqrt(variance);
  return atoms;
}

// The lower right 2 × 2 block's determinant.
double compute_nuisance_minor(const Eigen::Matrix3d& h) {
  return h(1, 1) * h(2, 2) - h(1, 2) * h(1, 2);
}

}  // namespace

Atoms summarise_distribution(VectorIn values, int bins) {
  Atoms atoms{{values.minCoeff(), 0}, {values.maxCoeff(), 0}};
  const double low = atoms[0].value, high = atoms[1].value, width = (high - low) / bins;
  std::vector<BinMoments> moments(bins);
  for (const double value : values) {
    if (!(value > low && value < high)) {
      ++atoms[value > low].weight;
      continue;
    }
    const double coordinate = (value - low) / width;
    const int bin = coordinate < bins ? static_cast<int>(coordinate) : bins - 1;
    const double x = coordinate - bin - 0.5;
    BinMoments& sums = moments[bin];
    sums = {sums.count + 1, sums.first + x, sums.second + x * x, sums.third + x * x * x};
  }
  for (int b = 0; b < bins; ++b)
    add_gauss_points(moments[b], low + (b + 0.5) * width, width, atoms);
  return atoms;
}

ScoreDistribution::ScoreDistribution(VectorIn psi) {
  const Atoms atoms =
      standardise_atoms(summarise_distribution(psi / psi.cwiseAbs().maxCoeff(), kAtoms / 2 - 1));
  // Padding entries split the first atom's weight.
  const Index padding_count = kAtoms - std::ssize(atoms);
  for (Index k = 0; k < kAtoms; ++k) {
    const Atom& atom = atoms[std::max<Index>(k - padding_count, 0)];
    values_[k] = atom.value;
    log_weights_[k] = std::log(atom.weight / (k <= padding_count ? padding_count + 1 : 1));
  }
}

// K(s, a, b) − s·r with its derivatives, where K is the mean over the predictor x of
// log E exp(s·x·ψ + a·ψ + b·(ψ² − 1)).
struct ScoreDistribution::Tilt {
  double value;
  Eigen::Vector3d gradient;
  Eigen::Matrix3d hessian;
};

ScoreDistribution::Tilt ScoreDistribution::evaluate_tilt(const Atoms& predictor, double r,
                                                         const Eigen::Vector3d& parameters) const {
  // The ridge on b serves a ψ with only two values, whose square is already determined.
  const Eigen::Vector3d ridge(kSmoothing, 0, 1e-6);
  Tilt out{ridge.dot(parameters.cwiseAbs2()) / 2 - parameters[0] * r,
           ridge.cwiseProduct(parameters), ridge.asDiagonal()};
  out.gradient[0] -= r;
  const Column squares = values_.square() - 1, base = log_weights_ + parameters[2] * squares;
  for (const auto [x, weight] : predictor) {
    const Column exponents = base + (parameters[0] * x + parameters[1]) * values_;
    const double max_exponent = exponents.maxCoeff();
    Column mass = (exponents - max_exponent).max(-100.0).exp();
    const double total = mass.sum();
    mass *= 1 / total;
    const double mean = (mass * values_).sum(), mean_square = (mass * squares).sum();
    const Column u = values_ - mean, v = squares - mean_square;
    const double uu = (mass * u * u).sum(), uv = (mass * u * v).sum(), vv = (mass * v * v).sum();
    out.value += weight * (max_exponent + std::log(total));
    out.gradient += weight * Eigen::Vector3d(x * mean, mean, mean_square);
    out.hessian.col(0) += weight * x * Eigen::Vector3d(x * uu, uu, uv);
    out.hessian.col(1) += weight * Eigen::Vector3d(x * uu, uu, uv);
    out.hessian.col(2) += weight * Eigen::Vector3d(x * uv, uv, vv);
  }
  return out;
}

// log P(R ≥ r) for r > 0, or log P(R ≤ r); −∞ as soon as it is known to be below `negligible`.
double ScoreDistribution::compute_log_tail(double r, double n, const Atoms& predictor,
                                           double negligible) const {
  Eigen::Vector3d parameters(r, 0, -r * r / 2);
  Tilt tilt = evaluate_tilt(predictor, r, parameters);
  double determinant = 0;
  for (int iteration = 0; iteration < 200; ++iteration) {
    if (n * tilt.value < negligible) return -kInfinity;  // Chernoff's bound holds at any tilt
    determinant = tilt.hessian.determinant();
    Eigen::Vector3d step = -tilt.hessian.inverse() * tilt.gradient;
    if (!(-n * step.dot(tilt.gradient) > 1e-7)) break;
    Tilt next = evaluate_tilt(predictor, r, parameters + step);
    for (int halving = 0; halving < 60 && !(next.value < tilt.value); ++halving) {
      next = evaluate_tilt(predictor, r, parameters + (step /= 2));
    }
    if (!(next.value < tilt.value)) break;
    parameters += step;
    tilt = next;
  }
  const double chernoff = std::min(n * tilt.value, 0.0), w = std::sqrt(-2 * chernoff);
  const double null_minor =
      compute_nuisance_minor(evaluate_tilt({{0, 1}}, 0, Eigen::Vector3d::Zero()).hessian);
  const double u = std::abs(parameters[0]) * std::sqrt(n * determinant / null_minor);
  return std::fmin(compute_log_normal_tail(w + std::log(u / w) / w), chernoff);
}

double ScoreDistribution::compute_two_sided_log_p(double r, double df, const Atoms& predictor,
                                                  double adjusted_fraction) const {
  // The adjusted predictor is a multiple of the predictor plus something uncorrelated with it,
  // of which only the variance is known.
  const double slope = std::sqrt(adjusted_fraction * (1 - kSmoothing));
  const double residual_sd = std::sqrt(std::max(1 - adjusted_fraction, 0.0) * (1 - kSmoothing));
  Atoms adjusted;
  for (const auto [x, weight] : standardise_atoms(predictor)) {
    for (const double offset : {-residual_sd, residual_sd})
      adjusted.push_back({slope * x + offset, weight / 2});
  }
  const double same_tail = compute_log_tail(r, df + 2, adjusted, -kInfinity);
  const double opposite_tail = compute_log_tail(-r, df + 2, adjusted, same_tail - 15);
  return std::min(std::max(same_tail, opposite_tail) +
                      std::log1p(std::exp(-std::abs(same_tail - opposite_tail))),
                  0.0);
}

}  // namespace huberfit
