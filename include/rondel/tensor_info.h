#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "rondel/tensor.h"

namespace rondel {

struct Dimension {
  std::optional<std::int64_t> extent;  // Empty if it is free.
  std::string symbol;                  // A free dimension's name, if it has one.
};

// An input or output as the model declares it.
struct TensorInfo {
  std::string name;
  DType dtype = DType::kFloat32;
  std::optional<std::vector<Dimension>> shape;  // Empty if even the rank is free.
};

// Such as "float32 ['steps', ?, 8]".
[[nodiscard]] std::string describe_type(const TensorInfo& info);

}  // namespace rondel
