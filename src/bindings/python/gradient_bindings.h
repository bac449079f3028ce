#pragma once

#include "python_session.h"

namespace rondel::python {

// Tape, and the session's methods for gradients and weights.
void bind_gradients(nanobind::module_& m, nanobind::class_<PythonSession>& session);

[[nodiscard]] nanobind::bytes onnx_bytes(const PythonSession& session);

}  // namespace rondel::python
