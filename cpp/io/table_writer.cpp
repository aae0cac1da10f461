#include "io/table_writer.hpp"

#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>
#include <vector>

namespace huberfit {
namespace {

std::vector<std::string_view> split_lines(std::string_view text) {
  std::vector<std::string_view> lines;
  for (std::size_t end; (end = text.find('\n')) != text.npos; text.remove_prefix(end + 1)) {
    lines.push_back(text.substr(0, end));
  }
  return lines;
}

// A byte for each decimal digit, the first in the low byte: halved three times, all parts at once.
std::uint64_t split_eight_digits(std::uint64_t number) {
  const std::uint64_t fours = number / 10'000 | number % 10'000 << 32;
  const std::uint64_t hundreds = fours * 10'486 >> 20 & 0x0000007f0000007f;  // each part/100
  const std::uint64_t twos = hundreds | (fours - 100 * hundreds) << 16;
  const std::uint64_t tens = twos * 103 >> 10 & 0x000f000f000f000f;  // each part/10
  return tens | (twos - 10 * tens) << 8;
}

// Appends to a buffer that the caller keeps large enough.
class FieldWriter {
 public:
  static constexpr Index kMaxNumberSize = 32;  // with the bytes that write_fixed() overwrites

  explicit FieldWriter(char* start) : end_(start) {}

  char* end() const { return end_; }

  void write_character(char character) { *end_++ = character; }
  void write_text(std::string_view text) { end_ = std::copy(text.begin(), text.end(), end_); }
  void write_integer(int value) { end_ = std::to_chars(end_, end_ + kMaxNumberSize, value).ptr; }

  // As %.7g. std::to_chars is many times slower, so it formats only the unusual magnitudes.
  void write_real(double value) {
    if (std::isnan(value)) return write_text("NA");
    const double size = std::abs(value);
    if (!(size >= 1e-4 && size < 1e6)) {
      end_ = std::to_chars(end_, end_ + kMaxNumberSize, value, std::chars_format::general, 7).ptr;
      return;
    }
    int decimals = 1;
    for (const double power : kPowers) decimals += size < 1e6 / power;
    *end_ = '-';
    end_ += value < 0;
    write_fixed(static_cast<std::uint32_t>(size * kPowers[decimals - 1] + 0.5), decimals);
  }

  // 10^(−exponent), which may be too small for a double.
  void write_negative_power(double exponent) {
    const double ceiling = std::ceil(exponent);
    write_real(std::pow(10, ceiling - exponent));
    write_character('e');
    write_integer(-static_cast<int>(ceiling));
  }

 private:
  static constexpr double kPowers[] = {1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10};

  // Stores eight characters, the first in the low byte, whether or not all are needed.
  static void store_eight_characters(char* to, std::uint64_t text) {
    std::memcpy(to, &text, sizeof text);
  }

  // number/10^decimals, without trailing zeros, for a number from 10⁶ to 10⁷.
  void write_fixed(std::uint32_t number, int decimals) {
    const std::uint64_t digits = split_eight_digits(number), zeros = 0x3030303030303030;
    if (decimals < 8) {
      const int unused = decimals < 7 && number < 10'000'000,
                integer_digits = 8 - decimals - unused;
      const std::uint64_t text = (digits | zeros) >> 8 * unused;
      store_eight_characters(end_, text);
      end_ += integer_digits;
      store_eight_characters(end_ + 1, text >> 8 * integer_digits);
    } else {
      store_eight_characters(end_++, zeros);
      store_eight_characters(end_ + decimals - 7, digits | zeros);
    }
    *end_ = '.';
    const int shown = decimals - std::countl_zero(digits) / 8;
    end_ += shown > 0 ? shown + 1 : 0;
  }

  char* end_;
};

template <class Value>
Value read_field(const ColumnField& field, Index row) {
  Value value;
  std::memcpy(&value, field.first + row * field.stride, sizeof value);
  return value;
}

}  // namespace

std::string format_table(std::span<const TableColumn> columns, Index row_count, char separator) {
  std::vector<std::vector<std::string_view>> labels;
  std::size_t max_line_size = 0;
  for (const TableColumn& column : columns) {
    std::size_t size = FieldWriter::kMaxNumberSize;
    for (const auto label : labels.emplace_back(split_lines(column.labels))) {
      size = std::max(size, label.size());
    }
    max_line_size += size + 1;
  }
  std::string text, line(max_line_size, 0);
  text.reserve(10 * (columns.size() + 2) * row_count);
  for (Index row = 0; row < row_count; ++row) {
    FieldWriter writer(line.data());
    for (std::size_t k = 0; k < columns.size(); ++k) {
      const TableColumn& column = columns[k];
      if (column.type == ColumnType::label) {
        writer.write_text(labels[k].at(read_field<std::int32_t>(column.values, row)));
      } else if (column.type == ColumnType::integer) {
        writer.write_integer(read_field<std::int32_t>(column.values, row));
      } else if (const double exponent =
                     column.neg_log10.first ? read_field<double>(column.neg_log10, row) : 0;
                 exponent > 307 && exponent < 1e9) {
        writer.write_negative_power(exponent);
      } else {
        writer.write_real(read_field<double>(column.values, row));
      }
      writer.write_character(k + 1 < columns.size() ? separator : '\n');
    }
    text.append(line.data(), writer.end());
  }
  return text;
}

}  // namespace huberfit
