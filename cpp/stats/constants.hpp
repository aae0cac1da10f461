// Statistical constants shared by the core and Python.
#pragma once

namespace huberfit {

// Φ⁻¹(0.75): median|r| divided by this estimates the standard deviation of normal errors.
inline constexpr double kNormalQuartile = 0.6744897501960817;

// τ/σ at which Huber's loss has 95% efficiency under normal errors.
inline constexpr double kMadMultiple = 1.345;

}  // namespace huberfit
