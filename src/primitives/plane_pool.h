#pragma once

#include "primitives/builder.h"
#include "primitives/window.h"

namespace rondel::ops {

// Pools float32 of [images, channels, ...] over one or two axes.
struct PlanePool final : Primitive {
  enum class Kind : std::uint8_t { kMax, kAverage, kAverageWithPadding };

  PlanePool(const Window& w, Kind k) : window(w), kind(k) {}
  [[nodiscard]] Kernel compile(const Signature& node, const Target& target) const override;
  [[nodiscard]] AxisUse along(const Signature& node, int input, Index axis) const override {
    return along_window(node, input, axis, window);
  }

  Window window;
  Kind kind;
};

// How many taps of output `at` an average divides by.
[[nodiscard]] Index counted_taps(const WindowAxis& axis, Index at, bool with_padding) noexcept;

}  // namespace rondel::ops
