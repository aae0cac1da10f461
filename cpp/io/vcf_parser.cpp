#include "io/vcf_parser.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "base/parallel.hpp"

namespace huberfit {
namespace {

constexpr std::int8_t kNoCall = -9;
constexpr double kMaxProbabilitySum = 1.1;  // allows for rounding

// Removes the text up to and including the next `separator`, and returns it without the separator.
std::string_view pop_field(std::string_view& text, char separator) {
  const std::string_view field = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(field.size() + 1, text.size()));
  return field;
}

// Removes and returns the next non-empty line, or an empty view at the end of the text.
std::string_view pop_line(std::string_view& text) {
  while (!text.empty()) {
    const std::string_view line = pop_field(text, '\n');
    if (const auto last = line.find_last_not_of(" \t\r"); last != line.npos) {
      return line.substr(0, last + 1);
    }
  }
  return {};
}

int find_format_key(std::string_view format, std::string_view key) {
  for (int index = 0; !format.empty(); ++index) {
    if (pop_field(format, ':') == key) return index;
  }
  return -1;
}

struct VcfRecord {
  enum Column { kChrom, kPos, kId, kRef, kAlt, kQual, kFilter, kInfo, kFormat, kColumnCount };

  explicit VcfRecord(std::string_view line) {
    for (std::string_view& column : columns) column = pop_field(line, '\t');
    samples = line;
    alt_count = 1 + std::ranges::count(columns[kAlt], ',');
    gt_index = find_format_key(columns[kFormat], "GT");
    for (const std::string_view key : {"DS", "HDS", "GP"}) {
      if (key == "HDS" && alt_count > 1) continue;  // its layout is unspecified there
      dosage_key = key;
      if ((dosage_index = find_format_key(columns[kFormat], key)) >= 0) break;
    }
  }

  // Calls `parse`, and adds this record's location to the message of its error.
  template <class Parser>
  void annotate_errors(Parser parse) const {
    try {
      parse();
    } catch (const std::invalid_argument& error) {
      throw std::invalid_argument("the record at " + std::string(columns[kChrom].substr(0, 40)) +
                                  ":" + std::string(columns[kPos].substr(0, 20)) + " has " +
                                  error.what());
    }
  }

  std::string_view columns[kColumnCount], samples, dosage_key;
  Index alt_count;
  int gt_index, dosage_index;  // in FORMAT, or −1
};

struct VcfCall {
  Index ploidy = 0, copies = 0;
  bool is_known = true;
};

// A cursor over a record's sample columns. Past their end it reads a line break.
class SampleCursor {
 public:
  SampleCursor(const VcfRecord& record, Index offset)
      : record_(record),
        cursor_(record.samples.data() + offset),
        end_(record.samples.data() + record.samples.size()) {}

  bool accept(char expected) { return peek() == expected && ++cursor_; }
  void skip_field() {
    while (!is_field_end()) ++cursor_;
  }
  void skip_column() {
    if (peek() != '\t') cursor_ = std::find(cursor_, end_, '\t');
  }

  // Version 4.4 may give the first allele's phase too, as in |0|1.
  VcfCall parse_call(Index allele) {
    if (is_field_end()) return {.is_known = false};
    VcfCall call;
    accept_phase();
    do {
      ++call.ploidy;
      if (accept('.')) {
        call.is_known = false;
        continue;
      }
      const double index = parse_digits("GT");
      if (index > record_.alt_count) throw std::invalid_argument("a GT allele that is not in ALT");
      call.copies += index == allele;
    } while (accept_phase());
    require_field_end("GT");
    return call;
  }

  // DS has a value for each ALT allele.
  double parse_ds(Index allele) {
    double dosage = kNaN;
    const Index count = parse_list([&](Index index, double value) {
      if (index + 1 == allele) dosage = value;
    });
    if (count != record_.alt_count && !std::isnan(dosage)) {
      throw std::invalid_argument("a DS that does not have one value for each ALT allele");
    }
    return dosage;
  }

  // HDS has a value for each haplotype.
  double parse_hds() {
    double sum = 0;
    const Index ploidy = parse_list([&](Index, double value) { sum += value; });
    return ploidy == 1 || ploidy == 2 ? 2 * sum / ploidy : kNaN;
  }

  // GP has a value for each genotype: 0/0, 0/1, 1/1, 0/2, 1/2, …, or 0, 1, 2, … if haploid.
  double parse_gp(Index allele) {
    double sum = 0, haploid_dosage = 0, diploid_dosage = 0;
    Index low = 0, high = 0;
    const Index count = parse_list([&](Index index, double value) {
      sum += value;
      haploid_dosage += 2 * (index == allele) * value;
      diploid_dosage += ((low == allele) + (high == allele)) * value;
      if (++low > high) low = 0, ++high;
    });
    if (!(sum > 0)) return kNaN;
    if (sum > kMaxProbabilitySum) {  // Phred-scaled, as VCF 4.2 specifies, so GT is used
      if (record_.gt_index < 0) throw std::invalid_argument("GP values that sum to more than 1");
      return kNaN;
    }
    const Index allele_count = record_.alt_count + 1;
    if (count == allele_count) return haploid_dosage / sum;
    if (2 * count == allele_count * (allele_count + 1)) return diploid_dosage / sum;
    throw std::invalid_argument("a GP that does not have one value for each genotype");
  }

 private:
  char peek() const { return cursor_ < end_ ? *cursor_ : '\n'; }
  bool accept_phase() { return accept('/') || accept('|'); }
  bool is_digit() const { return peek() >= '0' && peek() <= '9'; }
  bool is_field_end() const { return peek() == ':' || peek() == '\t' || cursor_ == end_; }

  [[noreturn]] static void throw_malformed(std::string_view key) {
    throw std::invalid_argument("a malformed " + std::string(key));
  }
  void require_field_end(std::string_view key) const {
    if (!is_field_end()) throw_malformed(key);
  }

  // Calls visit(index, value) for each number of a comma-separated field, and returns their count.
  template <class Visitor>
  Index parse_list(Visitor visit) {
    if (is_field_end()) return 0;
    Index count = 0;
    do visit(count++, parse_number());
    while (accept(','));
    require_field_end(record_.dosage_key);
    return count;
  }

  double parse_digits(std::string_view key) {
    if (!is_digit()) throw_malformed(key);
    double value = 0;
    while (is_digit()) value = 10 * value + (*cursor_++ - '0');
    return value;
  }

  double parse_sign() { return accept('-') ? -1 : (accept('+'), 1); }

  // Accurate to single precision; "." is NaN. Apple's libc++ has no floating-point from_chars.
  double parse_number() {
    const std::string_view key = record_.dosage_key;
    if (accept('n') || accept('N')) {
      if (!((accept('a') || accept('A')) && (accept('n') || accept('N')))) throw_malformed(key);
      return kNaN;
    }
    const double sign = parse_sign();
    double value = peek() == '.' ? kNaN : parse_digits(key), divisor = 1;
    if (accept('.')) {
      if (std::isnan(value) && is_digit()) value = 0;
      for (; is_digit(); divisor *= 10) value = 10 * value + (*cursor_++ - '0');
    }
    if (accept('e') || accept('E')) {
      const double exponent_sign = parse_sign();
      divisor *= std::pow(10, -exponent_sign * parse_digits(key));
    }
    return sign * value / divisor;
  }

  const VcfRecord& record_;
  const char *cursor_, *end_;
};

// Vectorised parser for `count` columns of the form "0/1\t". Returns false if one has another form.
bool parse_short_calls(const char* __restrict text, Index count, std::uint8_t alt_count,
                       std::uint8_t allele, std::int8_t* __restrict calls) {
  std::uint32_t has_other_form = 0;
  const std::uint8_t digit = '0' + allele;
#pragma omp simd reduction(| : has_other_form)
  for (Index i = 0; i < count; ++i) {
    const char* const column = text + 4 * i;
    const std::uint8_t first = column[0], phase = column[1], second = column[2], tab = column[3];
    const auto is_allele = [=](std::uint8_t c) {
      return (std::uint8_t(c - '0') <= alt_count) | (c == '.');
    };
    const bool is_separated = ((phase == '/') | (phase == '|')) & (tab == '\t');
    has_other_form |= !(is_allele(first) & is_allele(second) & is_separated);
    calls[i] = ((first == '.') | (second == '.')) ? kNoCall : (first == digit) + (second == digit);
  }
  return !has_other_form;
}

// Whether two phase marks are one character apart, as in any polyploid call of one-digit alleles.
bool has_adjacent_phase_marks(std::string_view text) {
  const char* const data = text.data();
  const auto is_phase = [](char c) { return (c == '/') | (c == '|'); };
  const Index count = std::ssize(text) - 2;
  std::uint8_t has_match = 0;
  for (Index i = 0; i < count; ++i) has_match |= is_phase(data[i]) & is_phase(data[i + 2]);
  return has_match;
}

bool has_polyploid_call(const VcfRecord& record) {
  if (record.gt_index < 0) return false;
  if (record.alt_count < 10 && !has_adjacent_phase_marks(record.samples)) return false;
  SampleCursor cursor(record, 0);
  do {
    int field = 0;
    for (; field < record.gt_index && (cursor.skip_field(), cursor.accept(':'));) ++field;
    if (field == record.gt_index) {
      if (const VcfCall call = cursor.parse_call(1); call.is_known && call.ploidy > 2) return true;
    }
    cursor.skip_column();
  } while (cursor.accept('\t'));
  return false;
}

void parse_sample_columns(const VcfRecord& record, Index allele, Index row, VcfGenotypes& out) {
  const Index sample_count = out.calls.cols();
  if (record.dosage_index >= 0 && out.dosages.size() == 0) {
    out.dosages.setConstant(out.calls.rows(), sample_count, kNaN);
  }
  const bool is_ds = out.is_ds(row) = record.dosage_index >= 0 && record.dosage_key == "DS";
  const bool is_hds = record.dosage_key == "HDS";
  // The last column has no tab, so it always takes the general path.
  const bool is_short =
      record.columns[VcfRecord::kFormat] == "GT" && record.alt_count < 10 &&
      std::ssize(record.samples) == 4 * sample_count - 1 &&
      parse_short_calls(record.samples.data(), sample_count - 1, std::uint8_t(record.alt_count),
                        std::uint8_t(allele), &out.calls(row, 0));
  const Index first = is_short ? sample_count - 1 : 0;
  const int last_field = std::max(record.gt_index, record.dosage_index);
  SampleCursor cursor(record, 4 * first);
  for (Index i = first; i < sample_count; ++i) {
    if (i > first && !cursor.accept('\t')) throw std::invalid_argument("too few sample columns");
    out.calls(row, i) = kNoCall;
    // Trailing fields may be dropped.
    for (int field = 0; field <= last_field && (!field || cursor.accept(':')); ++field) {
      if (field == record.gt_index) {
        const VcfCall call = cursor.parse_call(allele);
        const bool is_haploid = out.is_haploid(row, i) = call.ploidy == 1;
        if (call.is_known && call.ploidy <= 2) {
          out.calls(row, i) = static_cast<std::int8_t>(call.copies << is_haploid);
        }
      } else if (field == record.dosage_index) {
        out.dosages(row, i) = static_cast<float>(is_ds    ? cursor.parse_ds(allele)
                                                 : is_hds ? cursor.parse_hds()
                                                          : cursor.parse_gp(allele));
      }
      cursor.skip_field();
    }
    cursor.skip_column();
  }
  if (cursor.accept('\t')) throw std::invalid_argument("too many sample columns");
}

}  // namespace

std::string parse_vcf_sites(std::string_view text, bool check_ploidy) {
  check_interrupt();
  std::string sites;
  for (std::string_view line; !(line = pop_line(text)).empty();) {
    const VcfRecord record(line);
    record.annotate_errors([&] {
      if (record.columns[VcfRecord::kFilter].empty()) {
        throw std::invalid_argument("too few columns; they must be separated by tabs");
      }
      using enum VcfRecord::Column;
      for (const auto column : {kChrom, kPos, kId, kRef, kAlt, kFilter}) {
        sites.append(record.columns[column]).push_back('\t');
      }
      sites += check_ploidy && has_polyploid_call(record) ? "polyploid\n"
               : record.dosage_index >= 0                 ? "dosages\n"
               : record.gt_index >= 0                     ? "calls\n"
                                                          : "none\n";
    });
  }
  return sites;
}

VcfGenotypes parse_vcf_genotypes(std::string_view text, std::span<const std::int64_t> records,
                                 std::span<const std::int64_t> alleles, Index sample_count) {
  check_interrupt();
  if (records.size() != alleles.size() || sample_count < 1) {
    throw std::invalid_argument(
        "records and alleles differ in length, or sample_count is not >= 1");
  }
  const Index row_count = std::ssize(records);
  VcfGenotypes out;
  out.calls.resize(row_count, sample_count);
  out.is_haploid.setZero(row_count, sample_count);
  out.is_ds.resize(row_count);
  std::string_view line;
  for (Index row = 0, line_index = -1; row < row_count; ++row) {
    for (; line_index < records[row]; ++line_index) line = pop_line(text);
    const VcfRecord record(line);
    record.annotate_errors([&] { parse_sample_columns(record, alleles[row], row, out); });
  }
  return out;
}

}  // namespace huberfit
