#pragma once

#include <optional>
#include <vector>

#include "ir/model.h"

namespace rondel::onnx {

struct ElementType {
  DType dtype = DType::kFloat32;
  bool is_sequence = false;
};

// For each of the model's outputs, the type that its nodes give, or nothing if that depends on an
// operator that rondel lacks. It needs no shapes. Each plan checks its outputs against the result.
[[nodiscard]] std::vector<std::optional<ElementType>> infer_output_types(const ir::Model& model);

}  // namespace rondel::onnx
