// Randomised slope selection, after Matoušek, and Dillencourt, Mount and Netanyahu.
//
// In the order by y − t·x, two points swap when t passes their slope. A merge sort from the order
// at one t to the order at another therefore counts the slopes in between as inversions, and can
// enumerate or sample them. A sample brackets the requested rank, and after two or three rounds the
// bracket is small enough to enumerate.
#include "solvers/subsets/slopes.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/parallel.hpp"
#include "base/random.hpp"

namespace huberfit {
namespace {

class SlopeSelection {
 public:
  SlopeSelection(VectorIn x, VectorIn y) : max_enumerated_(6 * x.size() + 4096) {
    for (Index i = 0; i < x.size(); ++i) points_.emplace_back(x[i], y[i]);
    std::sort(points_.begin(), points_.end());
    for (Index i = 0, first_equal = 0; i < x.size(); ++i) {
      if (points_[i].first != points_[first_equal].first) first_equal = i;
      pair_count_ += first_equal;
      low_.order.push_back({0, i});
    }
    high_ = {kInfinity, pair_count_, {}};
  }

  double compute_median() {
    if (!pair_count_) return 0;
    const double lower = select_slope((pair_count_ - 1) / 2);
    return pair_count_ % 2 ? lower : lower / 2 + select_slope(pair_count_ / 2) / 2;
  }

 private:
  struct Entry {
    double key;
    Index point;
  };
  struct Bound {
    double slope = -kInfinity;
    Index count_below = 0;  // number of slopes below `slope`
    std::vector<Entry> order;
  };

  // Ranks must come in increasing order.
  double select_slope(Index rank) {
    if (rank >= high_.count_below) {
      high_ = {kInfinity, pair_count_, {}};
      enumerated_.clear();
    }
    for (double margin = 2 * kEpsilon; high_.count_below - low_.count_below > max_enumerated_;) {
      const Index bracket_count = high_.count_below - low_.count_below;
      std::vector<double> sample = sample_bracket(bracket_count / (max_enumerated_ / 6.0));
      const double position = sample.size() * (rank - low_.count_below + 0.5) / bracket_count;
      const double sampling_error = 1.5 * std::sqrt(sample.size());
      for (const double offset : {-sampling_error, sampling_error})
        narrow_bracket(select_order_statistic(sample, position + offset), rank);
      if (2 * (high_.count_below - low_.count_below) < bracket_count) continue;
      // Many slopes are tied to rounding error. Return the tie if it has the rank; otherwise
      // exclude it from the bracket.
      const double tie = select_order_statistic(sample, position);
      const double width = margin * std::abs(tie) + 1e-300;
      narrow_bracket(tie - width, rank);
      narrow_bracket(tie + width, rank);
      if (low_.slope >= tie - width && high_.slope <= tie + width) return tie;
      if (std::isinf(tie)) return tie;
      margin *= 2;
    }
    if (enumerated_.empty()) enumerated_ = sample_bracket(1);
    return select_order_statistic(enumerated_, rank - low_.count_below);
  }

  double select_order_statistic(std::vector<double>& slopes, double position) const {
    if (slopes.empty()) return low_.slope;
    const auto nth = slopes.begin() + std::clamp<Index>(position, 0, std::ssize(slopes) - 1);
    std::nth_element(slopes.begin(), nth, slopes.end());
    return *nth;
  }

  // Replaces one end of the bracket with `slope`, so that the bracket still contains `rank`.
  void narrow_bracket(double slope, Index rank) {
    if (slope <= low_.slope || slope >= high_.slope) return;
    Bound bound{slope, low_.count_below, low_.order};
    sort_by_residual(slope, bound.order, [&](const Entry*, Index inversion_count, const Entry&) {
      bound.count_below += inversion_count;
    });
    (bound.count_below <= rank ? low_ : high_) = std::move(bound);
  }

  // Samples the slopes within the bracket: one at a random offset in each run of `stride`.
  std::vector<double> sample_bracket(double stride) {
    std::vector<double> slopes;
    std::vector<Entry> order = low_.order;
    Index visited_count = 0;
    const auto draw_index = [&] {
      return Index(slopes.size() * stride + Index(random_.draw_uniform() * stride));
    };
    Index next = draw_index();
    sort_by_residual(high_.slope, order,
                     [&](const Entry* first, Index inversion_count, const Entry& right_entry) {
                       for (visited_count += inversion_count; next < visited_count;
                            next = std::max(next + 1, draw_index())) {
                         const auto [x0, y0] =
                             points_[first[next - visited_count + inversion_count].point];
                         const auto [x1, y1] = points_[right_entry.point];
                         slopes.push_back((y1 - y0) / (x1 - x0));
                       }
                     });
    return slopes;
  }

  // Whether b comes before a at this slope, when their keys are equal after rounding.
  bool is_inverted(const Entry& a, const Entry& b, double slope) const {
    const auto [xa, ya] = points_[a.point];
    const auto [xb, yb] = points_[b.point];
    return xb > xa && (yb - ya) / (xb - xa) < slope;
  }

  // A stable merge sort by y − slope·x. Calls visit(first, inversion_count, right_entry) for each
  // merged entry, where the run at `first` holds the entries that it is inverted with.
  template <class Visitor>
  void sort_by_residual(double slope, std::vector<Entry>& order, Visitor visit) {
    for (Entry& entry : order) {
      const auto [x, y] = points_[entry.point];
      entry.key = std::isinf(slope) ? -x : std::fma(-slope, x, y);
    }
    const Index n = std::ssize(order);
    scratch_.resize(n);
    for (Index width = 1; width < n; width *= 2, order.swap(scratch_)) {
      check_interrupt();
      for (Index begin = 0; begin < n; begin += 2 * width) {
        const Entry *left = &order[begin], *const middle = left + std::min(width, n - begin);
        const Entry *right = middle, *const end = left + std::min(2 * width, n - begin);
        Entry* out = &scratch_[begin];
        while (left < middle && right < end) {
          bool inverted = right->key < left->key;
          if (right->key == left->key) [[unlikely]]
            inverted = is_inverted(*left, *right, slope);
          visit(left, (middle - left) * inverted, *right);
          *out++ = left[(right - left) * inverted];
          right += inverted;
          left += !inverted;
        }
        std::copy(right, end, std::copy(left, middle, out));
      }
    }
  }

  std::vector<std::pair<double, double>> points_;
  Index max_enumerated_, pair_count_ = 0;
  Bound low_, high_;
  std::vector<Entry> scratch_;
  std::vector<double> enumerated_;
  RandomStream random_{0, 0};
};

}  // namespace

double compute_median_slope(VectorIn x, VectorIn y) {
  return SlopeSelection(x, y).compute_median();
}

}  // namespace huberfit
