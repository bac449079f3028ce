#pragma once

#include <nanobind/nanobind.h>

#include <optional>

#include "python_session.h"

namespace rondel::python {

// Stream and push_streams.
void bind_stream(nanobind::module_& m);

// Session.stream.
[[nodiscard]] nanobind::object open_stream(const PythonSession& session,
                                           const std::optional<StatePairs>& states,
                                           const std::optional<TimeAxes>& time_axes);

}  // namespace rondel::python
