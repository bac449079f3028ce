#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "rondel/tensor.h"

namespace rondel {

// An element type and a shape in which every extent is known.
struct TensorType {
  DType dtype = DType::kFloat32;
  Shape shape;

  [[nodiscard]] std::int64_t rank() const noexcept { return std::ssize(shape); }
  [[nodiscard]] std::int64_t elements() const noexcept;
  [[nodiscard]] std::int64_t element_bytes() const noexcept {
    return static_cast<std::int64_t>(size_of(dtype));
  }
  [[nodiscard]] std::int64_t bytes() const noexcept { return elements() * element_bytes(); }
  bool operator==(const TensorType&) const = default;
};

[[nodiscard]] inline TensorType type_of(const Tensor& t) { return {t.dtype(), t.shape()}; }

// Such as "float32 [3, 1, 8]".
[[nodiscard]] std::string to_string(const TensorType& type);

struct Dimension {
  std::optional<std::int64_t> extent{};  // Empty if it is free.
  std::string symbol{};                  // A free dimension's name, if it has one.
};

// An input or output as the model declares it.
struct TensorInfo {
  std::string name;
  DType dtype = DType::kFloat32;
  std::optional<std::vector<Dimension>> shape{};  // Empty if even the rank is free.
  DType item_dtype = DType::kFloat32;             // For kSequence, which declares no shape.
};

// Such as "float32 ['steps', ?, 8]".
[[nodiscard]] std::string describe_type(const TensorInfo& info);

}  // namespace rondel
