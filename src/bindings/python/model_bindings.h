#pragma once

#include <nanobind/nanobind.h>

#include "rondel/model.h"

namespace rondel::python {

// From a Model, a path or bytes.
[[nodiscard]] Model model_from(nanobind::handle source, const std::optional<Limits>& limits);

// Model, Annotation, compose and the builders.
void bind_model(nanobind::module_& m);

}  // namespace rondel::python
