// Utilities for the binding files. Each file defines one submodule of huberfit._core, which has a
// stub of the same name. Bindings only convert arguments and check shapes.
#pragma once

#include <pybind11/eigen.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <optional>

#include "base/parallel.hpp"

namespace huberfit {

namespace py = pybind11;
using namespace py::literals;

// Within its lifetime, the GIL is released and check_interrupt() raises on Ctrl-C.
class GilRelease {
  static void poll_signals();

  py::gil_scoped_release release_;
  InterruptScope interrupts_{poll_signals};
};
using GilReleaseGuard = py::call_guard<GilRelease>;

// An array argument that may be None, which the core represents as an empty vector.
using OptionalVector = std::optional<Vector>;

// Throws ValueError unless `actual` equals `expected`.
void require_size(const char* name, Index actual, Index expected);

// Returns `vector`, checked to have `size` entries, or an empty vector for None.
Vector unwrap_optional_vector(const char* name, OptionalVector vector, Index size);

// Call once in each binding file:
// `const bool registered = register_submodule("name", bind_name);`
bool register_submodule(const char* name, void (*bind)(py::module_&));

}  // namespace huberfit
