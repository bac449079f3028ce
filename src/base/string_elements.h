// The elements of string tensors. Inside a session they are pointers to the strings of the feeds
// and of the model, so operators move them as they move numbers, and never copy any text.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "rondel/tensor.h"

namespace rondel {

using StringElement = const std::string*;

[[nodiscard]] inline std::string_view text_at(StringElement element) noexcept {
  return element != nullptr ? std::string_view(*element) : "";
}

// A vector that points to these strings, which must outlive it.
[[nodiscard]] Tensor borrow_strings(std::span<const std::string> strings);

// For a tensor that is about to outlive the strings that it points to.
inline void own_strings(Tensor& tensor) {
  if (tensor.dtype() == DType::kString || tensor.dtype() == DType::kSequence)
    tensor = tensor.clone();
}

inline void own_all_strings(NamedTensors& tensors) {
  for (auto& entry : tensors) own_strings(entry.second);
}

}  // namespace rondel
