// The remote back end as an extension of its own, which rondel._core imports when a session asks
// for one. That keeps the TLS library out of every program that does not.
#include <Python.h>

#include "rondel/remote.h"

// NOLINTNEXTLINE(readability-identifier-naming): Python looks this name up.
PyMODINIT_FUNC PyInit__remote_backend() {
  static PyModuleDef definition{PyModuleDef_HEAD_INIT,
                                "_remote_backend",
                                nullptr,
                                -1,
                                nullptr,
                                nullptr,
                                nullptr,
                                nullptr,
                                nullptr};
  PyObject* module = PyModule_Create(&definition);
  if (module == nullptr) return nullptr;
  PyObject* create =
      PyCapsule_New(reinterpret_cast<void*>(&rondel::remote_backend), nullptr, nullptr);
  if (PyModule_AddObjectRef(module, "create", create) != 0) Py_CLEAR(module);
  Py_XDECREF(create);
  return module;
}
