// Column access to a design for the penalised solvers, shared by every fold and thread.
#pragma once

#include <atomic>
#include <deque>
#include <mutex>
#include <optional>

#include "design/column_view.hpp"
#include "solvers/penalised/quantised_design.hpp"

namespace huberfit {

class ColumnCache {
 public:
  // Borrows the design.
  explicit ColumnCache(const Design& design, int threads = 1);

  const Design& design() const { return design_; }
  const QuantisedDesign* quantised_design() const {
    return quantised_design_ ? &*quantised_design_ : nullptr;
  }

  // Points into the user's array where that is contiguous, and otherwise copies the column on first
  // use. Memory thus grows with the columns that enter a working set, up to one copy of X.
  const OffsetColumn& operator[](Index j) const;

 private:
  struct Entry {
    OffsetColumn view;
    ColumnStorage storage;
  };

  const Design& design_;
  std::optional<QuantisedDesign> quantised_design_;
  mutable std::vector<std::atomic<const OffsetColumn*>> views_;
  mutable std::deque<Entry> entries_;
  mutable std::mutex mutex_;
};

}  // namespace huberfit
