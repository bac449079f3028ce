// Arithmetic on single elements of any type, with no undefined case.
#pragma once

#include <cmath>
#include <cstdint>
#include <functional>
#include <type_traits>

#include "base/fail.h"
#include "primitives/cast.h"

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

// Vectors divide only floats. A quotient of doubles never rounds up to the next integer while the
// operands have 32 bits.
struct DivideAsDoubles {
  static bool takes(std::int32_t divisor) noexcept { return divisor != 0 && divisor != -1; }
  std::int32_t operator()(std::int32_t a, std::int32_t b) const noexcept {
    return static_cast<std::int32_t>(static_cast<double>(a) / b);
  }
};

// std::fmod(). While the quotient of two floats is small, doubles give it exactly and much sooner.
template <class T>
T truncated_remainder(T a, T b) noexcept {
  const double quotient = double{a} / b;
  if (!std::is_same_v<T, float> || !(std::abs(quotient) < 0x1p24) || std::isinf(b))
    return std::fmod(a, b);
  return std::copysign(static_cast<T>(a - static_cast<std::int32_t>(quotient) * double{b}), a);
}

// With the sign of b if kFloored, and otherwise of a.
template <bool kFloored>
struct Remainder {
  template <class T>
  T operator()(T a, T b) const {
    T rest{};
    if constexpr (std::is_integral_v<T>) {
      rest = Subtract{}(a, Multiply{}(Divide{}(a, b), b));
    } else {
      rest = truncated_remainder(a, b);
      if (kFloored && rest == 0) return std::copysign(rest, b);
    }
    if constexpr (kFloored && std::is_signed_v<T>) {
      if (rest != 0 && (rest < 0) != (b < 0)) return Add{}(rest, b);
    }
    return rest;
  }
};

// Both take unsigned integers, and a count past their width moves every bit out.
struct ShiftLeft {
  template <class T>
  T operator()(T bits, T count) const noexcept {
    return count < 8 * sizeof(T) ? static_cast<T>(std::uint64_t{bits} << count) : 0;
  }
};

template <bool kKeepsSign>
struct ShiftRight {
  template <class T>
  T operator()(T bits, T count) const noexcept {
    const T fill =
        kKeepsSign && static_cast<std::make_signed_t<T>>(bits) < 0 ? static_cast<T>(-1) : 0;
    return count < 8 * sizeof(T) ? static_cast<T>(((bits ^ fill) >> count) ^ fill) : fill;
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
  float operator()(float base, float exponent) const noexcept { return std::pow(base, exponent); }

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
