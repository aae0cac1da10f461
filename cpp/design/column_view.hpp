// One column of X, dense or sparse, and the kernels that the penalised solvers run on it.
#pragma once

#include <cstdint>
#include <vector>

#include "base/types.hpp"

namespace huberfit {

struct ColumnView {
  const double* values = nullptr;
  const std::int32_t* rows = nullptr;  // of the stored values, ascending; null if dense
  Index size = 0;                      // number of stored values

  struct Moments {
    double first, second;  // Σ w·x and Σ w·x²
  };

  double at(Index row) const { return rows ? find_stored_value(row) : values[row]; }
  double find_stored_value(Index row) const;
  double dot(const double* v) const;
  void add_to(double factor, double* v) const;                         // v += factor·x
  void add_to(double factor, const double* weights, double* v) const;  // v += factor·w∘x
  Moments compute_moments(const double* weights) const;
};

// Column j of a design, which equals `column` − `offset`.
struct OffsetColumn {
  ColumnView column;
  double offset = 0;
};

// Owns the arrays of a column that was copied. Moving it keeps views of it valid.
struct ColumnStorage {
  Vector values;
  std::vector<std::int32_t> rows;
};

// out[k] = columns[k]·v
void dot_columns(std::span<const ColumnView> columns, const double* v, double* out);

// v += Σ factors[k]·columns[k]
void add_columns(std::span<const ColumnView> columns, const double* factors, double* v);

}  // namespace huberfit
