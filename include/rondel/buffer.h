#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "rondel/tensor.h"

namespace rondel {

// A named, dense array in C order that owns nothing, so making one never allocates. All that it
// points to must last for the call that it is given to, and `data` must be aligned for its type.
template <class Void>
struct NamedBuffer {
  std::string_view name;
  DType dtype = DType::kFloat32;
  std::span<const std::int64_t> shape;
  Void* data = nullptr;
};

using InputBuffer = NamedBuffer<const void>;
using OutputBuffer = NamedBuffer<void>;

}  // namespace rondel
