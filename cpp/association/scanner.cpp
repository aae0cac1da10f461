#include "association/scanner.hpp"

#include <cmath>
#include <ranges>
#include <stdexcept>
#include <utility>

#include "base/parallel.hpp"
#include "linalg/products.hpp"

namespace huberfit {
namespace {

// Of a variant's variance. If the covariates leave less, the variant is collinear with them.
constexpr double kMinAdjustedFraction = 1e-8;
constexpr Index kDosagesPerTile = 1 << 16;
constexpr int kDosageBins = 3;
constexpr int kFilteredColumn = kStatisticBins, kUntestableColumn = kStatisticBins + 1;

Variant make_variant(Index index, double calls, double mean, double squares, double cubes,
                     double fourths) {
  const double variance = squares / calls;
  return {.index = index,
          .call_count = calls,
          .mean = mean,
          .squares = squares,
          .skewness = cubes / (squares * std::sqrt(variance)),
          .kurtosis = fourths / (squares * variance)};
}

// Subtracts the mean, sets missing dosages to 0 and lists their rows.
Variant centre_dosages(Index index, VectorOut dosages, std::vector<Index>& missing) {
  double* const g = dosages.data();
  const Index n = dosages.size();
  double calls = 0, sum = 0, squares = 0, cubes = 0, fourths = 0;
#pragma omp simd reduction(+ : calls, sum)
  for (Index i = 0; i < n; ++i) {
    calls += g[i] == g[i] ? 1.0 : 0.0;
    sum += g[i] == g[i] ? g[i] : 0.0;
  }
  missing.clear();
  for (Index i = 0; std::ssize(missing) < n - calls; ++i) {
    if (g[i] != g[i]) missing.push_back(i);
  }
  const double mean = sum / calls;
#pragma omp simd reduction(+ : squares, cubes, fourths)
  for (Index i = 0; i < n; ++i) {
    g[i] = g[i] == g[i] ? g[i] - mean : 0.0;
    const double square = g[i] * g[i];
    squares += square, cubes += square * g[i], fourths += square * square;
  }
  return make_variant(index, calls, mean, squares, cubes, fourths);
}

Variant summarise_counts(Index index, const CallCounts& counts) {
  const double calls = counts[0] + counts[1] + counts[2];
  const double mean = (counts[1] + 2 * counts[2]) / calls;
  double squares = 0, cubes = 0, fourths = 0;
  for (int dosage = 0; dosage < 3; ++dosage) {
    const double deviation = dosage - mean, term = counts[dosage] * deviation * deviation;
    squares += term, cubes += term * deviation, fourths += term * deviation * deviation;
  }
  Variant variant = make_variant(index, calls, mean, squares, cubes, fourths);
  variant.levels = {{0, counts[0]}, {1, counts[1]}, {2, counts[2]}};
  return variant;
}

// Overwrites `dosages`.
Atoms summarise_dosages(VectorOut dosages) {
  const auto end = std::remove_if(dosages.begin(), dosages.end(), [](double g) { return g != g; });
  return summarise_distribution(dosages.head(end - dosages.begin()), kDosageBins);
}

AssociationStatus classify_variant(const Variant& variant) {
  if (!(variant.squares > 1e-20 * variant.call_count)) return kConstantVariant;
  return variant.adjusted_squares > kMinAdjustedFraction * variant.squares ? kTested
                                                                           : kCollinearVariant;
}

}  // namespace

Scanner::Scanner(Matrix basis, std::vector<std::shared_ptr<NullModel>> nulls,
                 std::vector<Index> samples, const ScanOptions& options)
    : basis_(std::move(basis)),
      nulls_(std::move(nulls)),
      samples_(std::move(samples)),
      options_(options),
      workspace_{basis_},
      dosages_{Vector(basis_.rows()), Vector()},
      counts_(ScanCounts::Zero(phenotype_count(), kStatisticBins + 2)) {
  const Index rank = basis_.cols(), count = phenotype_count();
  const bool has_variances = !options.unequal_variances && std::ranges::any_of(nulls_, [](auto& n) {
    return n->variance_direction().size() > 0;
  });
  columns_.setZero(basis_.rows(), rank + (1 + has_variances) * count);
  columns_.leftCols(rank) = basis_;
  for (Index j = 0; j < count; ++j) {
    check_interrupt();
    const NullModel& null = *nulls_[j];
    columns_.col(rank + j) = null.direction();
    if (has_variances && null.variance_direction().size()) {
      columns_.col(rank + count + j) = null.variance_direction();
    }
    if (options.unequal_variances) sandwiches_.emplace_back(basis_, null);
  }
}

void Scanner::require_samples(Index count) const {
  for (const Index i : samples_) {
    if (i < 0 || i >= count) throw std::invalid_argument("the genotypes have too few samples");
  }
}

std::vector<Association> Scanner::scan_calls(const std::uint8_t* bytes, Index variant_count,
                                             Index width, MatrixIn factors) {
  const PackedCalls calls(bytes, variant_count, width, samples_);
  const Reader read = [&](Index variant, VectorOut out) { calls.unpack_dosages(variant, out); };
  if (options_.unequal_variances) return scan_tiles(variant_count, read, Vector(), factors);

  // Centred dosages are orthogonal to the intercept, so its product is not computed.
  const Index column_count = columns_.cols() - 1;
  const Matrix uncentred = calls.compute_products(columns_.rightCols(column_count));
  Vector products(columns_.cols());
  std::vector<Index> missing;
  rows_.clear();
  if (options_.report_below >= 1) rows_.reserve(variant_count * phenotype_count());
  for (Index v = 0; v < variant_count; ++v) {
    Variant variant = summarise_counts(v, calls.count_calls(v));
    if (filter_variant(variant)) continue;
    products << 0, uncentred.col(v);
    missing.clear();
    if (variant.call_count < basis_.rows()) calls.find_missing(v, missing);
    for (const Index i : missing) {
      products.tail(column_count) += variant.mean * columns_.row(i).tail(column_count);
    }
    adjust_products(variant, missing, products);
    add_rows(variant, products, Vector(), factors, read);
  }
  return std::move(rows_);
}

template <class Number>
std::vector<Association> Scanner::scan_dosages(DosageColumns<Number> dosages,
                                               VectorIn adjusted_squares, MatrixIn factors) {
  const bool uses_all_rows =
      std::ranges::equal(samples_, std::views::iota(Index{0}, dosages.rows()));
  const Reader read = [&](Index variant, VectorOut out) {
    const Number* const column = dosages.col(variant).data();
    if (uses_all_rows) {
      std::copy_n(column, dosages.rows(), out.data());
    } else {
      std::ranges::transform(samples_, out.data(), [&](Index i) { return column[i]; });
    }
  };
  return scan_tiles(dosages.cols(), read, adjusted_squares, factors);
}

template std::vector<Association> Scanner::scan_dosages<double>(DosageColumns<double>, VectorIn,
                                                                MatrixIn);
template std::vector<Association> Scanner::scan_dosages<float>(DosageColumns<float>, VectorIn,
                                                               MatrixIn);

std::vector<Association> Scanner::scan_tiles(Index variant_count, const Reader& read,
                                             VectorIn adjusted_squares, MatrixIn factors) {
  const Index size = std::min(std::max<Index>(kDosagesPerTile / basis_.rows(), 24), variant_count);
  const Index column_count = columns_.cols() - (adjusted_squares.size() ? basis_.cols() : 1);
  Matrix tile(basis_.rows(), size), products(columns_.cols(), size);
  Matrix variances(sandwiches_.size(), size);
  std::vector<Variant> batch;
  std::vector<std::vector<Index>> missing(size);
  rows_.clear();
  for (Index next = 0; next < variant_count; batch.clear()) {
    check_interrupt();
    for (; next < variant_count && std::ssize(batch) < size; ++next) {
      read(next, tile.col(batch.size()));
      const Variant variant = centre_dosages(next, tile.col(batch.size()), missing[batch.size()]);
      if (!filter_variant(variant)) batch.push_back(variant);
    }
    const Index count = std::ssize(batch);
    if (!count) break;
    products.setZero();
    compute_cross_product(columns_.rightCols(column_count), tile.leftCols(count),
                          products.bottomLeftCorner(column_count, count));
    if (!sandwiches_.empty()) {
      for (Index k = 0; k < count; ++k) {
        if (missing[k].empty()) continue;
        load_adjusted_dosages(batch[k].index, read);
        tile.col(k) = dosages_.values;
      }
      for (Index j = 0; j < variances.rows(); ++j) {
        variances.row(j).head(count) = sandwiches_[j](basis_, tile.leftCols(count));
      }
    }
    for (Index k = 0; k < count; ++k) {
      Variant& variant = batch[k];
      adjust_products(variant, missing[k], products.col(k));
      if (adjusted_squares.size()) variant.adjusted_squares = adjusted_squares[variant.index];
      add_rows(variant, products.col(k), variances.col(k), factors, read);
    }
  }
  return std::move(rows_);
}

bool Scanner::filter_variant(const Variant& variant) {
  // The 1e-12 keeps a variant that is exactly at a limit.
  const double calls = variant.call_count;
  const double minor =
      calls ? std::max(std::min(variant.mean, 2 - variant.mean) / 2 + 1e-12, 0.0) : 0;
  const bool is_rare = minor < options_.min_frequency || 2 * minor * calls < options_.min_count;
  if (is_rare) counts_.col(kFilteredColumn).array() += 1;
  return is_rare;
}

CompleteCases& Scanner::remove_rows(Indices missing) {
  if (!complete_cases_) complete_cases_.emplace(columns_, basis_.cols());
  complete_cases_->remove_rows(missing);
  return *complete_cases_;
}

// Turns the products of the centred dosages into those of g̃, and sets Σg̃².
void Scanner::adjust_products(Variant& variant, Indices missing, VectorOut products) {
  const Index rank = basis_.cols();
  if (variant.call_count <= rank + 1) return;  // Σg̃² stays 0
  variant.adjusted_squares =
      variant.squares - (missing.empty() ? products.head(rank).squaredNorm()
                                         : remove_rows(missing).adjust_products(products));
}

void Scanner::load_adjusted_dosages(Index variant, const Reader& read) {
  check_interrupt();
  Vector& g = dosages_.values;
  read(variant, g);
  centre_dosages(variant, g, missing_);
  Vector coef(basis_.cols());
  for (Index j = 0; j < coef.size(); ++j) coef[j] = basis_.col(j).dot(g);
  if (!missing_.empty()) remove_rows(missing_).solve_coefficients(coef);
  for (Index j = 0; j < coef.size(); ++j) g -= coef[j] * basis_.col(j);
  dosages_.weights.setOnes(missing_.empty() ? 0 : g.size());
  for (const Index i : missing_) g[i] = dosages_.weights[i] = 0;
}

void Scanner::add_rows(Variant& variant, VectorIn products, VectorIn variances, MatrixIn factors,
                       const Reader& read) {
  const Index rank = basis_.cols(), count = phenotype_count();
  const bool is_complete = variant.call_count == basis_.rows();
  bool is_loaded = false;
  for (Index j = 0; j < count; ++j) {
    const NullModel& null = *nulls_[j];
    Association row{.variant = static_cast<std::int32_t>(variant.index),
                    .phenotype = static_cast<std::int32_t>(j),
                    .calls = static_cast<std::int32_t>(variant.call_count),
                    .status = classify_variant(variant),
                    .frequency = variant.mean / 2};
    if (row.status != kTested) {
      ++counts_(j, kUntestableColumn);
      if (options_.report_below >= 1) rows_.push_back(row);
      continue;
    }
    const Score score{
        .value = products[rank + j],
        .variance_value = products.size() > rank + count ? products[rank + count + j] : kNaN,
        .residual_fraction = is_complete ? 1 : complete_cases_->residual_fractions()[j],
        .information_factor = factors.size() ? factors(j, variant.index) : 1};
    const ScoreStatistic statistic = null.compute_statistic(variant, score);
    const double bin = std::fmin(std::abs(statistic.t) / kStatisticBinWidth, kStatisticBins - 1);
    ++counts_(j, static_cast<Index>(bin));
    if (variances.size()) {
      null.set_studentised_p_value(statistic, score, variances[j], row);
    } else {
      // A t below kSaddlepointFrom has a p-value above 0.01.
      if (std::abs(statistic.t) < kSaddlepointFrom && options_.report_below <= 0.01) continue;
      if (null.needs_saddlepoint(statistic) && variant.levels.empty()) {
        Vector dosages(basis_.rows());
        read(variant.index, dosages);
        variant.levels = summarise_dosages(dosages);
      }
      null.set_p_value(variant, statistic, row);
    }
    if (row.p > options_.report_below) continue;
    null.set_one_step_effect(statistic, row);
    if (options_.refit_below > 0 && row.p <= options_.refit_below && !row.refitted) {
      if (!std::exchange(is_loaded, true)) load_adjusted_dosages(variant.index, read);
      null.refit(variant, statistic, dosages_, workspace_, row);
    }
    rows_.push_back(row);
    if (rows_.size() % 1024 == 0) check_interrupt();
  }
}

}  // namespace huberfit
