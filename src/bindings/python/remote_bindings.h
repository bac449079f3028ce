#pragma once

#include <nanobind/nanobind.h>

#include "rondel/options.h"

namespace rondel::python {

// From None, or a dict of rondel.RemoteBackend by name.
void add_backends(nanobind::handle backends, SessionOptions& options);

}  // namespace rondel::python
