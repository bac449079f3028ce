#pragma once

#include "base/integers.h"
#include "rondel/tensor.h"

namespace rondel::ir {

// The type that ONNX's number stands for, in a tensor or in an attribute such as Cast's "to".
// Throws Error, naming the type, if rondel lacks it.
// Bfloat16, which has this code, is float32.
inline constexpr Index kBfloat16Code = 16;
[[nodiscard]] DType dtype_from_onnx(Index code);

}  // namespace rondel::ir
