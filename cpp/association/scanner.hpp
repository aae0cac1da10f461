// Tests blocks of variants against phenotypes that share their samples and covariates.
#pragma once

#include <functional>
#include <memory>

#include "association/complete_cases.hpp"
#include "association/sandwich_variance.hpp"
#include "design/packed_genotypes.hpp"

namespace huberfit {

struct ScanOptions {
  double refit_below = 0, report_below = 1;  // p-values, inclusive
  double min_frequency = 0, min_count = 0;   // of the minor allele; rarer variants give no row
  bool unequal_variances = false;
};

// A row per phenotype. It counts the variants by |t|, in bins of which the last is unbounded, then
// those that were filtered out and those that could not be tested.
using ScanCounts = Eigen::Matrix<std::int32_t, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
inline constexpr int kStatisticBins = 64;
inline constexpr double kStatisticBinWidth = 0.05;

// Number is double or float.
template <class Number>
using DosageColumns = const Eigen::Ref<const Eigen::MatrixX<Number>>&;

// A workspace: one per thread. Rows come in order of variant, then phenotype.
class Scanner {
 public:
  // `basis` is orthonormal, with the intercept first. Its rows, and those of the null models, are
  // the blocks' samples at the indices `samples`.
  Scanner(Matrix basis, std::vector<std::shared_ptr<NullModel>> nulls, std::vector<Index> samples,
          const ScanOptions& options);

  // `factors` is empty, or phenotypes × variants of Score::information_factor.
  std::vector<Association> scan_calls(const std::uint8_t* bytes, Index variant_count, Index width,
                                      MatrixIn factors);

  // A column per variant, with NaN where missing. If no call is missing, `adjusted_squares` may
  // give each one's Σg̃², which saves the products with the covariates; otherwise it is empty.
  template <class Number>
  std::vector<Association> scan_dosages(DosageColumns<Number> dosages, VectorIn adjusted_squares,
                                        MatrixIn factors);

  // Throws unless blocks of this many samples hold all the selected ones.
  void require_samples(Index count) const;

  Index phenotype_count() const { return std::ssize(nulls_); }
  const ScanCounts& counts() const { return counts_; }  // of all scans so far

 private:
  using Reader = std::function<void(Index variant, VectorOut dosages)>;

  std::vector<Association> scan_tiles(Index variant_count, const Reader& read,
                                      VectorIn adjusted_squares, MatrixIn factors);
  bool filter_variant(const Variant& variant);
  void adjust_products(Variant& variant, Indices missing, VectorOut products);
  void load_adjusted_dosages(Index variant, const Reader& read);
  void add_rows(Variant& variant, VectorIn products, VectorIn variances, MatrixIn factors,
                const Reader& read);
  CompleteCases& remove_rows(Indices missing);

  Matrix basis_;
  std::vector<std::shared_ptr<NullModel>> nulls_;
  // The basis, each null model's direction, and their variance directions if they have them.
  Matrix columns_;
  std::vector<SandwichVariance> sandwiches_;
  std::optional<CompleteCases> complete_cases_;
  std::vector<Index> samples_, missing_;
  ScanOptions options_;
  RefitWorkspace workspace_;
  AdjustedDosages dosages_;
  std::vector<Association> rows_;
  ScanCounts counts_;
};

}  // namespace huberfit
