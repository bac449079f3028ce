#pragma once

#include <limits>
#include <type_traits>

#include "primitives/checks.h"

namespace rondel::ops {

// Integers wrap. A float that no integer of the type can hold saturates, and NaN becomes zero:
// ONNX leaves both open, and in C++ they would be undefined.
template <class To>
struct Convert {
  template <class From>
  To operator()(From x) const noexcept {
    if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
      using Limits = std::numeric_limits<To>;
      if (x >= static_cast<From>(Limits::max())) return Limits::max();
      if (!(x > static_cast<From>(Limits::min()))) return x == x ? Limits::min() : 0;
    }
    return static_cast<To>(x);
  }
};

ValueId cast(Builder& b, ValueId x, DType dtype);
// Float16 as float32, in which rondel computes it. Anything else as it is.
ValueId widened(Builder& b, ValueId x);
// A scalar of x's element type.
ValueId like(Builder& b, ValueId x, double value);

}  // namespace rondel::ops
