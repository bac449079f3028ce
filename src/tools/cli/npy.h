// NumPy's .npy format, versions 1 to 3.
#pragma once

#include <string>
#include <string_view>

#include "rondel/tensor.h"

namespace rondel::cli {

// Takes either byte order, and C or Fortran order. Throws Error for anything but a whole array of
// numbers or bools.
[[nodiscard]] Tensor parse_npy(std::string_view file);

[[nodiscard]] std::string to_npy(const Tensor& tensor);

}  // namespace rondel::cli
