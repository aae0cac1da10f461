// Formats typed columns as text. Arrow's CSV writer takes longer than the scan itself.
#pragma once

#include <string>
#include <string_view>

#include "base/types.hpp"

namespace huberfit {

// A borrowed, strided array.
struct ColumnField {
  const char* first = nullptr;
  Index stride = 0;
};

enum class ColumnType { real, integer, label };

struct TableColumn {
  ColumnType type;
  ColumnField values;       // double for a real column, and std::int32_t otherwise
  std::string_view labels;  // of a label column: the lines that `values` index, written unchanged
  ColumnField neg_log10;    // of a real column, optionally: used where `values` underflow
};

std::string format_table(std::span<const TableColumn> columns, Index row_count, char separator);

}  // namespace huberfit
