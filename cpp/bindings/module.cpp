// The extension module, and the run-time services that all submodules share.
#include <pybind11/functional.h>

#include <map>

#include "bindings/bindings.hpp"

namespace huberfit {
namespace {

std::map<std::string, void (*)(py::module_&)>& get_submodule_binders() {
  static std::map<std::string, void (*)(py::module_&)> binders;
  return binders;
}

void bind_runtime(py::module_& m) {
  m.def(
      "parallel_for",
      [](Index count, int threads, const std::function<void(Index)>& body) {
        parallel_for(count, threads, [&](Index task, int) { body(task); });
      },
      "count"_a, "threads"_a, "body"_a, GilReleaseGuard());
}

const bool runtime_registered = register_submodule("runtime", bind_runtime);

}  // namespace

bool register_submodule(const char* name, void (*bind)(py::module_&)) {
  return get_submodule_binders().emplace(name, bind).second;
}

void GilRelease::poll_signals() {
  const py::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

void require_size(const char* name, Index actual, Index expected) {
  if (actual == expected) return;
  throw std::invalid_argument(std::string(name) + " has " + std::to_string(actual) +
                              " entries, expected " + std::to_string(expected));
}

Vector unwrap_optional_vector(const char* name, OptionalVector vector, Index size) {
  if (!vector) return {};
  require_size(name, vector->size(), size);
  return std::move(*vector);
}

}  // namespace huberfit

PYBIND11_MODULE(HUBERFIT_MODULE, module) {
  // These come first because other submodules derive from their classes.
  auto binders = huberfit::get_submodule_binders();
  const auto bind = [&](const std::string name) {
    auto submodule = module.def_submodule(name.c_str());
    binders.extract(name).mapped()(submodule);
  };
  for (const char* name : {"design", "loss", "stats"}) bind(name);
  while (!binders.empty()) bind(binders.begin()->first);
}
