// X quantised to one byte per entry, for safe screening of the columns of a sparse fit.
//
// A product with it reads an eighth of the memory and runs in integer arithmetic. Its error is
// bounded, and it is used only to select the columns that need an exact product.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "design/dense.hpp"

namespace huberfit {

class QuantisedDesign {
 public:
  static constexpr Index kPanelWidth = 32;  // columns that are stored and multiplied together

  // Per-column multipliers for find_candidates(): inverse ℓ1 weight × quantisation step.
  struct Multipliers {
    std::vector<float> relative;
    double max_value = 0;
  };

  QuantisedDesign(const DenseDesign& design, int threads);

  // `inverse_l1_weights` has one non-negative value per design column.
  Multipliers compute_multipliers(VectorIn inverse_l1_weights) const;

  // Appends every design column j for which inverse_l1_weights[j]·|x_jᵀv| may be at least `cutoff`.
  // If the design has an intercept, v must sum to zero. `positive` counts negative products as 0.
  void find_candidates(VectorIn v, const Multipliers& multipliers, bool positive, double cutoff,
                       std::vector<Index>& candidates) const;

  // Writes the upper bounds that find_candidates() compares with its cutoff.
  void bound_entry_alphas(VectorIn v, const Multipliers& multipliers, bool positive,
                          VectorOut out) const;

 private:
  // Calls visit(the panel's first feature, its bounds, their unit) for each panel, unless v is 0.
  template <class Visitor>
  void visit_bounds(VectorIn v, const Multipliers& multipliers, bool positive, Visitor visit) const;
  void quantise_panel(Index panel, const double* block);
  Index panel_count() const { return (features_ + kPanelWidth - 1) / kPanelWidth; }
  Index panel_bytes() const { return (rows_ + rows_ % 2) * kPanelWidth; }

  Index rows_, features_;
  bool intercept_;
  Vector steps_;                          // x_ij = offset_j + step_j·(byte_ij ± ½)
  std::unique_ptr<std::int8_t[]> bytes_;  // [panel][pair of rows][column][row of the pair]
};

}  // namespace huberfit
