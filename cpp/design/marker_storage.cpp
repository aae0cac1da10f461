#include "design/marker_storage.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <tuple>
#include <vector>

#include "base/parallel.hpp"
#include "base/random.hpp"
#include "design/packed_genotypes.hpp"

namespace huberfit {
namespace {

constexpr std::uint64_t kLowBits = 0x5555555555555555;

// Consecutive samples within one word of the input and one of the output.
struct SampleRun {
  Index source, target, length;
};

std::vector<SampleRun> find_sample_runs(Indices samples) {
  std::vector<SampleRun> runs;
  for (Index k = 0; k < std::ssize(samples); ++k) {
    if (k % 32 && samples[k] % 32 && samples[k] == samples[k - 1] + 1) {
      ++runs.back().length;
    } else {
      runs.push_back({samples[k], k, 1});
    }
  }
  return runs;
}

// Copies the selected samples of a row, and recodes them: 0 → 2, 1 → 3 (missing), 2 → 1, 3 → 0.
void gather_counts(const std::uint8_t* row, Index width, const std::vector<SampleRun>& runs,
                   std::vector<std::uint64_t>& input, std::span<std::uint64_t> words) {
  std::memcpy(input.data(), row, width);
  for (std::uint64_t& word : input) word = (~word & ~kLowBits) | ((word ^ word >> 1) & kLowBits);
  for (const auto [source, target, length] : runs) {
    const std::uint64_t mask = ~std::uint64_t{0} >> (64 - 2 * length);
    words[target >> 5] |= (input[source >> 5] >> 2 * (source & 31) & mask) << 2 * (target & 31);
  }
}

// Replaces the missing calls, and counts what they become.
void impute_counts(std::span<std::uint64_t> words, RandomStream random, CallCounts& counts) {
  const double mean = (counts[1] + 2 * counts[2]) / (counts[0] + counts[1] + counts[2]);
  for (std::uint64_t& word : words) {
    for (std::uint64_t bits = word & word >> 1 & kLowBits; bits; bits &= bits - 1) {
      const auto count = std::min<std::uint64_t>(mean + random.draw_uniform(), 2);
      word ^= (3 ^ count) << std::countr_zero(bits);
      ++counts[count];
    }
  }
}

std::pair<double, double> compute_count_moments(const CallCounts& counts) {
  const double n = counts[0] + counts[1] + counts[2], mean = (counts[1] + 2 * counts[2]) / n;
  return {mean, (counts[1] + 4 * counts[2]) / n - mean * mean};
}

}  // namespace

MarkerStatistics store_markers(const std::uint8_t* calls, Index variant_count, Index width,
                               Indices samples, const MarkerFilter& filter, Index first_marker,
                               std::uint8_t* tiles, int threads) {
  constexpr Index kTaskSize = 64;  // markers; their lines are then written a page at a time
  const auto for_each_range = [&](Index count, auto body) {
    parallel_for((count + kTaskSize - 1) / kTaskSize, threads, [&](Index task, int) {
      body(task * kTaskSize, std::min((task + 1) * kTaskSize, count));
    });
  };
  const PackedCalls packed(calls, variant_count, width, samples);
  std::vector<CallCounts> counts(variant_count);
  for_each_range(variant_count, [&](Index first, Index last) {
    for (Index v = first; v < last; ++v) counts[v] = packed.count_calls(v);
  });
  const GenotypeTiles layout{std::ssize(samples)};
  const auto count_missing = [&](Index v) {
    return layout.sample_count - counts[v][0] - counts[v][1] - counts[v][2];
  };
  std::vector<Index> passed;
  for (Index v = 0; v < variant_count; ++v) {
    const auto [mean, variance] = compute_count_moments(counts[v]);
    if (std::min(mean, 2 - mean) >= 2 * filter.min_frequency && variance > filter.min_frequency &&
        count_missing(v) <= filter.max_missing_rate * layout.sample_count) {
      passed.push_back(v);
    }
  }

  MarkerStatistics statistics = MarkerStatistics::Constant(variant_count, 2, kNaN);
  const std::vector<SampleRun> runs = find_sample_runs(samples);
  const Index word_count = layout.count_strips() * 8;
  for_each_range(std::ssize(passed), [&](Index first, Index last) {
    std::vector<std::uint64_t> input((width + 7) / 8), words((last - first) * word_count);
    for (Index m = first; m < last; ++m) {
      const Index v = passed[m];
      const std::span row(&words[(m - first) * word_count], word_count);
      gather_counts(calls + v * width, width, runs, input, row);
      if (count_missing(v)) impute_counts(row, RandomStream(0, first_marker + m), counts[v]);
      std::tie(statistics(v, 0), statistics(v, 1)) = compute_count_moments(counts[v]);
    }
    for (Index strip = 0; strip < layout.count_strips(); ++strip) {
      for (Index m = first; m < last; ++m) {
        std::memcpy(tiles + layout.get_line_offset(first_marker + m, strip),
                    &words[(m - first) * word_count + 8 * strip], kCallLineBytes);
      }
    }
  });
  return statistics;
}

}  // namespace huberfit
