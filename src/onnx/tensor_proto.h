#pragma once

#include <filesystem>
#include <optional>

#include "rondel/tensor.h"

namespace rondel_onnx {
class TensorProto;
}

namespace rondel::onnx {

// Checks the declared size against the data before it allocates. External data must lie within
// `folder`, and is refused if there is none.
[[nodiscard]] Tensor read_tensor(const rondel_onnx::TensorProto& proto,
                                 const std::optional<std::filesystem::path>& folder);

}  // namespace rondel::onnx
