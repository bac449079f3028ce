// Arithmetic on single elements of any type, with no undefined case.
#pragma once

#include <cmath>
#include <cstdint>
#include <functional>
#include <type_traits>

#include "base/fail.h"
#include "ops/cast.h"

namespace rondel::ops::scalar {

// Integers wrap round.
template <class Operator>
struct Wrapping {
  template <class T>
  T operator()(T a, T b) const noexcept {
    using Wide = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;
    return static_cast<T>(Operator{}(static_cast<Wide>(a), static_cast<Wide>(b)));
  }
};
using Add = Wrapping<std::plus<>>;
using Subtract = Wrapping<std::minus<>>;
using Multiply = Wrapping<std::multiplies<>>;

struct Divide {
  template <class T>
  T operator()(T a, T b) const {
    if constexpr (std::is_integral_v<T>) {
      if (b == 0) fail(ErrorCode::kInvalidInput, "integer division by zero");
      if (std::is_signed_v<T> && b == static_cast<T>(-1)) return Subtract{}(T{0}, a);
    }
    return static_cast<T>(a / b);
  }
};

// NaN wins.
template <class Before>
struct Extreme {
  template <class T>
  T operator()(T a, T b) const noexcept {
    return Before{}(b, a) || std::isnan(b) ? b : a;
  }
};
using Min = Extreme<std::less<>>;
using Max = Extreme<std::greater<>>;

struct Power {
  template <class T>
  T operator()(T base, double exponent) const noexcept {
    if constexpr (std::is_integral_v<T>) {  // A double would round a result above 2^53.
      if (exponent >= 0 && exponent < 64 && exponent == std::floor(exponent)) {
        T result = 1;
        for (int i = 0; i < static_cast<int>(exponent); ++i) result = Multiply{}(result, base);
        return result;
      }
    }
    return Convert<T>{}(std::pow(static_cast<double>(base), exponent));
  }
};

// Gives the byte that stores a bool.
template <class Predicate>
struct Test {
  template <class... T>
  std::uint8_t operator()(T... operands) const noexcept {
    return Predicate{}(operands...) ? 1 : 0;
  }
};

struct EitherOr {
  bool operator()(std::uint8_t a, std::uint8_t b) const noexcept { return (a != 0) != (b != 0); }
};

struct Choose {
  template <class T>
  T operator()(std::uint8_t condition, T yes, T no) const noexcept {
    return condition != 0 ? yes : no;
  }
};

}  // namespace rondel::ops::scalar
