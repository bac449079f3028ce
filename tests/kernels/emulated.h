#pragma once

#include <vector>

#include "kernels/kernels.h"

namespace rondel::kernels {

// Every table that this processor runs, and the same source with AVX-512's width and tile shapes in
// plain C++, so that those are checked on any machine.
[[nodiscard]] std::vector<const Kernels*> tables_under_test();

}  // namespace rondel::kernels
