#include "solvers/penalised/dual_ascent/packed_rows.hpp"

#include "base/parallel.hpp"
#include "base/simd.hpp"

namespace huberfit {
namespace {

// Rows are padded to a multiple of this, since the end of a short loop is costly to predict.
constexpr Index kRowChunk = 4;
constexpr Index kPaddingSlot = 0, kInterceptSlot = 1;

// One row of the copy.
struct PackedEntries {
  using Pair = double __attribute__((vector_size(16)));

  const std::int32_t* offsets;
  const double* values;
  Index size;

  static Pair load(const double* source) {
    Pair pair;
    std::memcpy(&pair, source, sizeof pair);
    return pair;
  }

  // The scaled coefficients of entries k and k + 1.
  template <int Width>
  Pair load_coefs(const double* state, Index k) const {
    if constexpr (Width == 1) return Pair{state[offsets[k]], state[offsets[k + 1]]};
    const Pair first = load(state + offsets[k]), second = load(state + offsets[k + 1]);
    const Pair sums{first[0], second[0]}, l1_weights{first[1], second[1]};
    const Pair capped = sums < l1_weights ? sums : l1_weights;
    return sums - (capped > -l1_weights ? capped : -l1_weights);
  }

  template <int Width>
  double dot(const double* state) const {
    Pair even = {}, odd = {};
    for (Index k = 0; k < size; k += kRowChunk) {
      even += load(values + k) * load_coefs<Width>(state, k);
      odd += load(values + k + 2) * load_coefs<Width>(state, k + 2);
    }
    even += odd;
    return even[0] + even[1];
  }

  void add_to(double factor, double* state) const {
    for (Index k = 0; k < size; k += kRowChunk) {
      double sums[kRowChunk];
      for (Index c = 0; c < kRowChunk; ++c)
        sums[c] = state[offsets[k + c]] + factor * values[k + c];
      for (Index c = 0; c < kRowChunk; ++c) state[offsets[k + c]] = sums[c];
    }
  }

  [[gnu::always_inline]] void prefetch() const {
    for (Index k = 0; k < size; k += 8) {
      __builtin_prefetch(values + k);
      __builtin_prefetch(offsets + k);
    }
  }
};

}  // namespace

PackedRows::PackedRows(const DualAscentProblem& problem, const DualAscentTargets& targets)
    : problem_(problem), targets_(targets), width_(1 + problem.has_lasso()) {
  const Index rows = problem.design.rows(),
              capacity = problem.design.stored_count() + kRowChunk * rows;
  offsets_.reset(new std::int32_t[capacity]);
  values_.reset(new double[capacity]);
  rows_.resize(rows);
  for (Index i = 0; i < rows; ++i) {
    if (problem.weights[i] > 0) order_.push_back(i);
  }
}

void PackedRows::pack(const PrimalDualPoint& point, VectorIn step_sizes) {
  pack_columns(point, step_sizes);
  pack_rows(point.duals);
  if (!problem_.design.has_intercept()) return;
  // A small fraction of the mean dual curvature is enough to hold Σ w·a at zero.
  double inverse_curvature = 0;
  for (const auto i : order_) inverse_curvature += rows_[i].weight / rows_[i].dual_curvature;
  const double rows = 1 / problem_.weights.squaredNorm();
  const double step_size = std::min(rows, std::max(rows / 1000, 10.0)) / inverse_curvature;
  add_slot(point, kInterceptSlot, 0, step_size);
  for (const auto i : order_) rows_[i].dual_curvature += rows_[i].weight * step_size;
}

void PackedRows::pack_columns(const PrimalDualPoint& point, VectorIn step_sizes) {
  const Index first = problem_.design.has_intercept();
  Index slot = kInterceptSlot + 1;
  slots_.assign(slot + (step_sizes.array() > 0).count(), {0, 0.0});
  state_.assign(slots_.size() * width_, 0.0);
  slot_of_.assign(step_sizes.size() - first, kPaddingSlot);
  proximal_centres_.clear();
  // Frequent columns are stored adjacently, to share cache lines.
  const double mean_square = problem_.squares.tail(step_sizes.size() - first).mean();
  for (const bool is_frequent : {true, false}) {
    for (Index j = first; j < step_sizes.size(); ++j) {
      if (step_sizes[j] == 0 || (problem_.squares[j] > 2 * mean_square) != is_frequent) continue;
      slot_of_[j - first] = slot;
      add_slot(point, slot++, j, step_sizes[j]);
    }
  }
}

void PackedRows::add_slot(const PrimalDualPoint& point, Index slot, Index column,
                          double step_size) {
  const double root = std::sqrt(step_size),
               proximal_weight = 1 - problem_.ridge[column] * step_size;
  slots_[slot] = {column, root};
  state_[slot * width_] = root * point.sums[column];
  if (width_ == 2) state_[slot * width_ + 1] = root * problem_.lasso[column];
  if (proximal_weight < 4 * kEpsilon) return;
  proximal_centres_.push_back({slot, proximal_weight, point.coef[column] / root});
  state_[slot * width_] += proximal_weight * proximal_centres_.back().coef;
}

void PackedRows::pack_rows(VectorIn duals) {
  const CompressedMatrix matrix = problem_.matrix();
  const int width = width_;
  Index end = 0;
  for (Index i = 0; i < matrix.rows; ++i) {
    if (i % 4096 == 0) check_interrupt();
    const Index start = end;
    double squares = 0;
    for (Index k = matrix.starts[i]; k < matrix.starts[i + 1]; ++k) {
      const std::int32_t slot = slot_of_[matrix.indices[k]];
      const double value = matrix.values[k] * slots_[slot].root_step_size;
      offsets_[end] = slot * width;
      values_[end] = value;
      squares += value * value;
      end += slot != kPaddingSlot;
    }
    std::fill_n(&offsets_[end], kRowChunk, kPaddingSlot);
    std::fill_n(&values_[end], kRowChunk, 0.0);
    end = simd::round_up(end, kRowChunk);
    const double weight = problem_.weights[i];
    rows_[i] = {start,  end,      targets_.y[i],       targets_.lower[i], targets_.upper[i],
                weight, duals[i], 1 + weight * squares};
  }
  stored_ = end;
}

void PackedRows::unpack(PrimalDualPoint& point) const {
  point.coef.setZero();
  for (Index slot = kInterceptSlot; slot < std::ssize(slots_); ++slot) {
    point.coef[slots_[slot].column] += slots_[slot].root_step_size * get_scaled_coef(slot);
  }
  for (const auto i : order_) point.duals[i] = rows_[i].dual;
}

double PackedRows::get_scaled_coef(Index slot) const {
  if (width_ == 1) return state_[slot];
  const double sum = state_[2 * slot], l1_weight = state_[2 * slot + 1];
  return sum - std::max(std::min(sum, l1_weight), -l1_weight);
}

void PackedRows::update_proximal_centres() {
  for (ProximalCentre& centre : proximal_centres_) {
    const double coef = get_scaled_coef(centre.slot);
    state_[centre.slot * width_] += centre.proximal_weight * (coef - centre.coef);
    centre.coef = coef;
  }
}

PackedRows::Progress PackedRows::sweep() {
  // In a fixed order, correlated rows can take hundreds of times as many sweeps. Short runs of
  // adjacent rows do not slow convergence, and are faster to read.
  const Index run_length = std::clamp<Index>(std::ssize(order_) / 1000, 1, 8);
  for (Index k = std::ssize(order_) / run_length - 1; k > 0; --k) {
    const Index other = random_.draw_uniform() * (k + 1);
    for (Index c = 0; c < run_length; ++c)
      std::swap(order_[k * run_length + c], order_[other * run_length + c]);
  }
  update_proximal_centres();
  return width_ == 1 ? update_rows<1>() : update_rows<2>();
}

template <int Width>
PackedRows::Progress PackedRows::update_rows() {
  double* const state = state_.data();
  const auto get_entries = [&](const Row& row) {
    return PackedEntries{&offsets_[row.start], &values_[row.start], row.end - row.start};
  };
  const double intercept_value = slots_[kInterceptSlot].root_step_size;
  const Index last = std::ssize(order_) - 1;
  double intercept = state[kInterceptSlot * Width], squared_residuals = 0, duals = 0;
  for (Index index = 0; index <= last; ++index) {
    if (index % 4096 == 0) check_interrupt();
    __builtin_prefetch(&rows_[order_[std::min(index + 16, last)]]);
    get_entries(rows_[order_[std::min(index + 2, last)]]).prefetch();

    Row& row = rows_[order_[index]];
    const double inverse_curvature = 1 / row.dual_curvature;
    const double dual_residual = (row.y - row.dual - intercept_value * intercept) -
                                 get_entries(row).template dot<Width>(state);
    const double dual =
        std::min(std::max(row.dual + dual_residual * inverse_curvature, row.lower), row.upper);
    const double change = dual - row.dual, step = row.weight * change;
    duals += row.weight * dual * dual;
    if (change == 0) continue;
    squared_residuals += step * change * row.dual_curvature * row.dual_curvature;
    row.dual = dual;
    intercept += step * intercept_value;
    get_entries(row).add_to(step, state);
  }
  state[kInterceptSlot * Width] = intercept;
  return {std::sqrt(squared_residuals), std::sqrt(duals)};
}

}  // namespace huberfit
