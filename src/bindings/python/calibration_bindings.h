#pragma once

#include <nanobind/nanobind.h>

namespace rondel::python {

void bind_calibration(nanobind::module_& m);

}  // namespace rondel::python
