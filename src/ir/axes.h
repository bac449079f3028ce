// What an operation does along an axis. Merging, batching of streams and streaming all go by it.
#pragma once

#include <cstdint>
#include <vector>

#include "base/integers.h"

namespace rondel::ir {

// Along one axis, tap t of output o reads position o·stride + t·dilation - pad_front of an input
// whose elements are `spacing` apart, with zeros between.
struct WindowForm {
  Index taps = 1;
  Index stride = 1;
  Index dilation = 1;
  Index spacing = 1;  // Above 1 only when transposed.
  Index pad_front = 0;
  Index pad_back = 0;
  bool is_transposed = false;
  bool pads_with_zeros = true;

  [[nodiscard]] Index span() const noexcept { return (taps - 1) * dilation + 1; }
};

struct AxisUse {
  enum class Kind : std::uint8_t {
    kMixed,        // An output may depend on any position.
    kIndependent,  // Slice i of the outputs depends only on slice i of the inputs.
    kWindowed,     // It depends on the slices in a window.
  };
  static constexpr Index kWhole = -1;  // Every slice needs all of this input.

  Kind kind = Kind::kMixed;
  std::vector<Index> inputs{};  // For each input, its own number for the axis, or kWhole.
  Index output = 0;             // Where the axis goes.
  // If set, the kernel is much faster on the whole axis than on a slice of it at a time.
  bool prefers_whole = false;
  WindowForm window{};

  [[nodiscard]] bool is_independent() const noexcept { return kind == Kind::kIndependent; }
};

}  // namespace rondel::ir
