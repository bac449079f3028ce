// How the small operands of an integer product reach its kernel.
#pragma once

#include <cstdint>

#include "primitives/integer_products.h"

namespace rondel::ops {

// Where each term is among a primitive's inputs, or -1. The first two are scalars. The others have
// an element for each output, in the kernel's order, and the zero points are int32.
struct IntegerTerms {
  // `zero_shift` is added to the weights' zero points. See integer_matmul() for `gates`.
  [[nodiscard]] static IntegerTerms append(Builder& b, const IntegerProduct& product, Index outputs,
                                           Index gates, int zero_shift, Values& inputs);

  // Its bits as a level, and 0 if it was left out.
  [[nodiscard]] std::uint8_t x_zero_at(const Call& call, Index step) const noexcept {
    return x_zero < 0 ? 0 : *call.in<std::uint8_t>(x_zero, step);
  }
  [[nodiscard]] float x_scale_at(const Call& call, Index step) const noexcept {
    return x_scale < 0 ? 1 : *call.in<float>(x_scale, step);
  }

  int x_zero = -1;
  int x_scale = -1;
  int zeros = -1;
  int scales = -1;
  int offsets = -1;
  int biases = -1;
};

}  // namespace rondel::ops
