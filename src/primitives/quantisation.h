// Between float32 and the 8-bit levels of a quantised tensor.
#pragma once

#include "kernels/integer_kernels.h"
#include "primitives/builder.h"

namespace rondel::ops {

// It stands for (levels - zero) · scale. The zero point has the levels' type, and is 0 if absent.
struct Quantised {
  ValueId levels = kAbsent;
  ValueId scale = kAbsent;
  ValueId zero = kAbsent;
};

[[nodiscard]] constexpr bool is_8_bit(DType dtype) noexcept {
  return dtype == DType::kInt8 || dtype == DType::kUint8;
}

// QuantizeLinear of float32, to `dtype`. The scale and the zero point must broadcast to x's shape.
ValueId quantise(Builder& b, ValueId x, ValueId scale, ValueId zero, DType dtype);
// DequantizeLinear, likewise. An absent scale is 1.
ValueId dequantise(Builder& b, const Quantised& x);
// DynamicQuantizeLinear. Throws Error unless x is float32.
Quantised quantise_dynamically(Builder& b, ValueId x);

// The 256 unsigned levels that span an interval which holds zero.
struct DynamicLevels {
  explicit DynamicLevels(kernels::Interval span) noexcept;

  float scale = 1;
  float zero = 0;
};

}  // namespace rondel::ops
