// Detects the instruction sets that this CPU supports. It is a separate module, because loading
// code built for an unsupported level would crash before the check.
#include <Python.h>

namespace {

PyObject* get_supported_levels(PyObject*, PyObject*) {
#if defined(__x86_64__)
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                    __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
  const bool avx512 = avx2 && __builtin_cpu_supports("avx512f") &&
                      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512cd") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  if (avx512) return Py_BuildValue("[sss]", "avx512", "avx2", "baseline");
  if (avx2) return Py_BuildValue("[ss]", "avx2", "baseline");
#endif
  return Py_BuildValue("[s]", "baseline");
}

PyMethodDef methods[] = {
    {"levels", get_supported_levels, METH_NOARGS, "Usable levels, widest first."}, {}};
PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_cpu", {}, 0, methods, {}, {}, {}, {}};

}  // namespace

PyMODINIT_FUNC PyInit__cpu() { return PyModuleDef_Init(&definition); }
