#include "solvers/penalised/column_cache.hpp"

#include "design/dense.hpp"

namespace huberfit {
namespace {

// The quantisation error bound grows as n, and the gradients that it must separate only as √n.
bool should_quantise(const Design& design) {
  return design.cols() >= 128 && 2 * design.cols() >= design.rows() && design.rows() <= 10'000;
}

}  // namespace

ColumnCache::ColumnCache(const Design& design, int threads)
    : design_(design), views_(design.cols()) {
  const auto* dense = dynamic_cast<const DenseDesign*>(&design);
  if (dense && should_quantise(design)) quantised_design_.emplace(*dense, threads);
}

const OffsetColumn& ColumnCache::operator[](Index j) const {
  if (const OffsetColumn* view = views_[j].load(std::memory_order_acquire)) return *view;
  Entry entry;
  entry.view = design_.column_view(j, entry.storage);
  const std::lock_guard lock(mutex_);
  if (!views_[j]) views_[j] = &entries_.emplace_back(std::move(entry)).view;
  return *views_[j];
}

}  // namespace huberfit
