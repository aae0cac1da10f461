#include "association/permutation/linkage.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "base/parallel.hpp"

namespace huberfit {
namespace {

// The rounded genotypes of up to 512 evenly spaced samples, for a fast nearest-neighbour search.
class GenotypeSketch {
 public:
  GenotypeSketch() = default;
  explicit GenotypeSketch(const Eigen::VectorXf& dosage) {
    const Index count = std::min<Index>(dosage.size(), 64 * kWords);
    const Index stride = dosage.size() / count;
    for (Index i = 0; i < count; ++i) {
      carrier_[i / 64] |= std::uint64_t{dosage[i * stride] > 0.5f} << (i % 64);
      homozygous_[i / 64] |= std::uint64_t{dosage[i * stride] > 1.5f} << (i % 64);
    }
  }

  int compute_distance(const GenotypeSketch& other) const {
    int count = 0;
    for (int k = 0; k < kWords; ++k)
      count += std::popcount((carrier_[k] ^ other.carrier_[k]) |
                             (homozygous_[k] ^ other.homozygous_[k]));
    return count;
  }

 private:
  static constexpr int kWords = 8;
  std::array<std::uint64_t, kWords> carrier_{}, homozygous_{};
};

Index count_differences(const Eigen::VectorXf& a, const Eigen::VectorXf& b) {
  int count = 0;
  for (Index i = 0; i < a.size(); ++i) count += a[i] != b[i];
  return count;
}

void append_differences(const Eigen::VectorXf& dosage, const Eigen::VectorXf& base,
                        LinkedVariants& linked) {
  // Every sample is written and only a difference advances: no branch to mispredict.
  Index end = std::ssize(linked.terms);
  linked.terms.resize(end + count_differences(dosage, base) + 1);
  for (std::int32_t i = 0; i < dosage.size(); ++i) {
    linked.terms[end] = {i, dosage[i] - base[i]};
    end += dosage[i] != base[i];
  }
  linked.terms.pop_back();
  linked.starts.push_back(end);
}

Index find_closest_sketch(const std::vector<GenotypeSketch>& recent, const GenotypeSketch& sketch,
                          VariantRange candidates) {
  Index closest = LinkedVariants::kNoParent;
  int min_distance = std::numeric_limits<int>::max();
  for (Index j = candidates.last - 1; j >= candidates.first && min_distance > 0; --j) {
    const int distance = sketch.compute_distance(recent[j % kLookback]);
    if (distance < min_distance) min_distance = distance, closest = j;
  }
  return closest;
}

}  // namespace

LinkedVariants link_variants(const Eigen::Ref<const RowMatrix>& dosages, VariantRange range) {
  LinkedVariants linked;
  linked.first = range.first;
  std::vector<GenotypeSketch> sketches(kLookback);
  std::vector<Eigen::VectorXf> recent(kLookback);
  Eigen::VectorXf minor, constant;
  for (Index j = range.first; j < range.last; ++j) {
    if (j % kLookback == 0) check_interrupt();
    const auto row = dosages.row(j).transpose();
    const double mean = row.mean();
    if (mean > 1) {
      minor = (2 - row.array()).cast<float>();
    } else {
      minor = row.cast<float>();
    }
    // Above a minor allele frequency of 1/3, heterozygotes are the largest class.
    constant.setConstant(minor.size(), std::min(mean, 2 - mean) > 2.0 / 3);

    const GenotypeSketch sketch(minor);
    const Index parent =
        find_closest_sketch(sketches, sketch, {std::max(range.first, j - kLookback), j});
    const bool has_parent =
        parent != LinkedVariants::kNoParent &&
        count_differences(minor, recent[parent % kLookback]) < count_differences(minor, constant);
    linked.parents.push_back(has_parent ? parent : LinkedVariants::kNoParent);
    append_differences(minor, has_parent ? recent[parent % kLookback] : constant, linked);
    sketches[j % kLookback] = sketch;
    recent[j % kLookback].swap(minor);
  }
  return linked;
}

}  // namespace huberfit
