// One value for each of several permutations, held in registers.
#pragma once

#include <bit>
#include <cstdint>

#include "base/types.hpp"

namespace huberfit {

// Eight registers: enough independent sums to hide the latency of a multiply-add.
struct Panel {
  static constexpr int kRegisters = 8, kFloats = 2 * kLanes, kWidth = kRegisters * kFloats;
  using Register = float __attribute__((vector_size(kFloats * sizeof(float))));

  Register part[kRegisters] = {};

  float operator[](int lane) const { return part[lane / kFloats][lane % kFloats]; }
  void set(int lane, float value) { part[lane / kFloats][lane % kFloats] = value; }

  void add(float factor, const Panel& x) {
    for (int k = 0; k < kRegisters; ++k) part[k] += factor * x.part[k];
  }

  void add_square(const Panel& x) {
    for (int k = 0; k < kRegisters; ++k) part[k] += x.part[k] * x.part[k];
  }

  void multiply(const Panel& x) {
    for (int k = 0; k < kRegisters; ++k) part[k] *= x.part[k];
  }

  // this = max(this, factor·x²)
  void update_max_square(float factor, const Panel& x) {
    for (int k = 0; k < kRegisters; ++k) {
      const Register square = factor * (x.part[k] * x.part[k]);
      part[k] = part[k] > square ? part[k] : square;
    }
  }

  // this += weight·2^min(factor·x², 100), to a relative error of 0.2%. The integer part of the
  // exponent is added to the exponent bits of a quadratic in its fractional part.
  void add_exp2_square(float weight, float factor, const Panel& x) {
    using Bits = std::int32_t __attribute__((vector_size(sizeof(Register))));
    const Register limit = Register{} + 100.0f;
    for (int k = 0; k < kRegisters; ++k) {
      Register exponent = factor * (x.part[k] * x.part[k]);
      exponent = exponent < limit ? exponent : limit;
      const Bits whole = __builtin_convertvector(exponent, Bits);
      const Register fraction = exponent - __builtin_convertvector(whole, Register);
      const Register power = 1.00172f + fraction * (0.65764f + fraction * 0.33719f);
      part[k] += weight * std::bit_cast<Register>(std::bit_cast<Bits>(power) + (whole << 23));
    }
  }
};

}  // namespace huberfit
