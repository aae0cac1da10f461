#include "batch/response.hpp"

#include <algorithm>
#include <cmath>

#include "base/parallel.hpp"

namespace huberfit {
namespace {

// Responses are copied several at a time, because they are adjacent in a row-major matrix.
constexpr Index kResponsesPerTask = 16;

void copy_responses(const StridedMatrix& from, Index first, Index count, Matrix& to) {
  to.resize(from.rows(), count);
  const Index step = from.outerStride();
  for (Index i = 0; i < from.rows(); ++i) {
    const double* const row = from.data() + i * from.innerStride() + first * step;
    for (Index k = 0; k < count; ++k) to(i, k) = row[k * step];
  }
}

void load_response(VectorIn values, VectorIn precisions, Indices blocks, Response& response) {
  RowPattern& pattern = response.pattern;
  pattern.rows.clear();
  pattern.factors.clear();
  pattern.blocks.clear();
  response.values = values;
  // 0·x is NaN unless x is finite.
  response.finite = (values * 0).sum() == 0;
  if (response.finite && precisions.size() == 0 && blocks.empty()) return;

  for (Index i = 0; i < values.size(); ++i) {
    if (std::isnan(values[i]) || (precisions.size() && precisions[i] == 0)) continue;
    response.values[std::ssize(pattern.rows)] = values[i];
    pattern.rows.push_back(i);
    if (precisions.size()) pattern.factors.push_back(std::sqrt(precisions[i]));
    if (!blocks.empty()) pattern.blocks.push_back(blocks[i]);
  }
  response.values.conservativeResize(std::ssize(pattern.rows));
  response.finite = (response.values * 0).sum() == 0;
  if (std::ssize(pattern.rows) == values.size()) pattern.rows.clear();
}

}  // namespace

std::vector<std::vector<Index>> RowPattern::group_by_block() const {
  std::vector<std::vector<Index>> groups(blocks.empty() ? 0 : std::ranges::max(blocks) + 1);
  for (Index i = 0; i < std::ssize(blocks); ++i) groups[blocks[i]].push_back(i);
  std::erase_if(groups, [](const auto& group) { return group.empty(); });
  return groups;
}

void RowPattern::whiten(MatrixOut columns) const {
  if (!factors.empty()) {
    columns.array().colwise() *= Vector::Map(factors.data(), columns.rows()).array();
  }
  if (correlation == 0) return;
  // A block of m rows has the eigenvalue 1 + (m − 1)ρ for its mean and 1 − ρ for the deviations.
  const double deviation_factor = 1 / std::sqrt(1 - correlation);
  for (const auto& group : group_by_block()) {
    const double m = group.size(), mean_factor = 1 / std::sqrt(1 + (m - 1) * correlation);
    for (auto column : columns.colwise()) {
      double mean = 0;
      for (Index i : group) mean += column[i] / m;
      for (Index i : group) column[i] = (column[i] - mean) * deviation_factor + mean * mean_factor;
    }
  }
}

void for_each_response(const Responses& responses, int threads,
                       const std::function<void(const Response&, int)>& body) {
  const Index total = responses.values.cols(), weight_columns = responses.precisions.cols();
  const Index per_task = std::clamp<Index>(total / (4 * threads), 1, kResponsesPerTask);
  const Vector common = weight_columns == 1 ? Vector(responses.precisions.col(0)) : Vector();

  parallel_for((total + per_task - 1) / per_task, threads, [&](Index task, int worker) {
    const Index first = task * per_task, count = std::min(per_task, total - first);
    Matrix values, precisions;
    copy_responses(responses.values, first, count, values);
    if (weight_columns > 1) copy_responses(responses.precisions, first, count, precisions);
    Response response;
    response.pattern.correlation = responses.correlation;
    for (Index k = 0; k < count; ++k) {
      response.index = first + k;
      if (weight_columns > 1) {
        load_response(values.col(k), precisions.col(k), responses.blocks, response);
      } else {
        load_response(values.col(k), common, responses.blocks, response);
      }
      body(response, worker);
    }
    check_interrupt();
  });
}

}  // namespace huberfit
