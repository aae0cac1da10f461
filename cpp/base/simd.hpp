// One SIMD register of doubles, for kernels that Eigen does not vectorise well.
#pragma once

#include <cstring>

#include "base/types.hpp"

namespace huberfit::simd {

using Pack = double __attribute__((vector_size(kLanes * sizeof(double))));

inline Pack load(const double* source) {
  Pack pack;
  std::memcpy(&pack, source, sizeof pack);
  return pack;
}

inline void store(double* destination, Pack pack) { std::memcpy(destination, &pack, sizeof pack); }

inline double sum(Pack pack) {
  return Eigen::internal::predux(static_cast<Eigen::internal::packet_traits<double>::type>(pack));
}

constexpr Index round_up(Index count, Index multiple) {
  return (count + multiple - 1) / multiple * multiple;
}

}  // namespace huberfit::simd
