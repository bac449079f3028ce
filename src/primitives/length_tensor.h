// Small tensors whose elements are Dims, such as what Shape gives.
#pragma once

#include <optional>

#include "base/function_ref.h"
#include "primitives/builder.h"

namespace rondel::ops {

inline constexpr Index kMaxLengthElements = 64;

// Writes its elements. A plan keeps it only if some kernel reads them.
class LengthTensor final : public Primitive {
 public:
  explicit LengthTensor(Dims elements) : elements_(std::move(elements)) {}
  [[nodiscard]] Kernel compile(const Signature& node, const Target& target) const override;
  [[nodiscard]] Dims parameters() const override { return elements_; }

 private:
  Dims elements_;
};

[[nodiscard]] Tensor whole_numbers(const TensorType& type, const Shape& numbers);
// Empty unless every element is a whole number that an int64 holds.
[[nodiscard]] std::optional<Shape> as_whole_numbers(const Tensor& tensor);

// If some of the integer inputs hold lengths and the others are constants, the tensor of `dtype`
// that `f` gives for each set of their elements. Otherwise absent, as also where `f` gives nothing.
using LengthFunction = FunctionRef<std::optional<Dim>(const Dims& operands)>;
ValueId map_lengths(Builder& b, const Values& inputs, DType dtype, LengthFunction f);

// Lengths in another type, if that holds them exactly. Otherwise absent.
ValueId cast_lengths(Builder& b, ValueId x, DType dtype);
// Whether a length is the same number in both types.
[[nodiscard]] bool survives_cast(const Dim& length, DType from, DType to);

}  // namespace rondel::ops
