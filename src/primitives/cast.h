#pragma once

#include <bit>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "primitives/checks.h"
#include "primitives/elementwise.h"

namespace rondel::ops {

// Integers wrap. A float that no integer of the type can hold saturates, and NaN becomes zero:
// ONNX leaves both open, and in C++ they would be undefined.
template <class To>
struct Convert {
  template <class From>
  To operator()(From x) const noexcept {
    if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
      using Limits = std::numeric_limits<To>;
      if constexpr (sizeof(To) == 8) {  // No vector converts to these before AVX-512.
        if (x > static_cast<From>(Limits::min()) && x < static_cast<From>(Limits::max()))
          return static_cast<To>(x);
      }
      // Without branches, so that a loop over this gets vectors.
      const bool is_high = x >= static_cast<From>(Limits::max());
      const bool is_low = x <= static_cast<From>(Limits::min());
      using Bits = std::conditional_t<sizeof(From) == 4, std::int32_t, std::int64_t>;
      const Bits is_inside =
          -Bits{x < static_cast<From>(Limits::max())} & -Bits{x > static_cast<From>(Limits::min())};
      const auto inside = static_cast<To>(std::bit_cast<From>(std::bit_cast<Bits>(x) & is_inside));
      return static_cast<To>(inside | (is_high ? Limits::max() : 0) | (is_low ? Limits::min() : 0));
    } else {
      return static_cast<To>(x);
    }
  }
};

ValueId cast(Builder& b, ValueId x, DType dtype);
// The row that cast() applies. Null for float16, which has a primitive of its own.
[[nodiscard]] ScalarMap::Row casting_row(DType from, DType to);
// Float16 as float32, in which rondel computes it. Anything else as it is.
ValueId widened(Builder& b, ValueId x);
// A scalar of x's element type.
ValueId like(Builder& b, ValueId x, double value);

}  // namespace rondel::ops
