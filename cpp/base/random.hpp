// Seeded random numbers that are the same on every platform.
#pragma once

#include <cstdint>

namespace huberfit {

// SplitMix64. Each task makes its own stream, so results do not depend on the number of threads.
class RandomStream {
 public:
  RandomStream(std::uint64_t seed, std::uint64_t stream)
      : state_(mix_bits(mix_bits(seed) + stream)) {}

  // In [0, 1).
  double draw_uniform() {
    return static_cast<double>(mix_bits(state_ += 0x9e3779b97f4a7c15) >> 11) * 0x1p-53;
  }

 private:
  static std::uint64_t mix_bits(std::uint64_t x) {
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
    x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
    return x ^ (x >> 31);
  }

  std::uint64_t state_;
};

}  // namespace huberfit
