#pragma once

#include <cstdint>
#include <type_traits>
#include <vector>

#include "rondel/tensor.h"

namespace rondel::cli {

// A bool's byte need not be 0 or 1.
template <class T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T>;

// Calls `visit` with a zero of the element type.
template <class Visitor>
void visit_elements(DType dtype, const Visitor& visit) {
  const auto among = [&](auto... zeros) {
    ((dtype == dtype_of<decltype(zeros)>() ? visit(zeros) : void()), ...);
  };
  among(Half{}, float{}, double{}, std::int8_t{}, std::int16_t{}, std::int32_t{}, std::int64_t{},
        std::uint8_t{}, std::uint16_t{}, std::uint32_t{}, std::uint64_t{}, bool{});
}

// As a built-in type.
template <class T>
[[nodiscard]] auto element_at(const Tensor& tensor, std::int64_t index) {
  using Plain = std::conditional_t<std::is_same_v<T, Half>, float, T>;
  return static_cast<Plain>(reinterpret_cast<const Stored<T>*>(tensor.bytes().data())[index]);
}

// The product of the extents from axis `begin` up to `end`.
[[nodiscard]] inline std::int64_t extent_of(const Shape& shape, std::size_t begin = 0,
                                            std::size_t end = kMaxRank) {
  std::int64_t product = 1;
  for (std::size_t axis = begin; axis < end && axis < shape.size(); ++axis) product *= shape[axis];
  return product;
}

[[nodiscard]] inline std::vector<double> as_doubles(const Tensor& tensor) {
  std::vector<double> values(extent_of(tensor.shape()));
  visit_elements(tensor.dtype(), [&]<class T>(T) {
    for (std::int64_t i = 0; i < std::ssize(values); ++i)
      values[i] = static_cast<double>(element_at<T>(tensor, i));
  });
  return values;
}

}  // namespace rondel::cli
