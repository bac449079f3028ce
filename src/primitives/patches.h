// Windows of any rank and element type, as copies of what each tap reads. The plane kernels are
// faster where they apply.
#pragma once

#include "primitives/window.h"

namespace rondel::ops {

// From x of [images, channels, ...]: [images, channels, taps, outputs], with the scalar `padding`
// wherever a tap falls outside.
ValueId patches(Builder& b, ValueId x, WindowAxes axes, const Dims& outputs, ValueId padding);

// From float32 x of [images, channels, ...]: [images, outputs, channels · taps], padded with zeros.
// `outputs` has an extent for each of x's spatial axes. The window is not transposed.
ValueId window_rows(Builder& b, ValueId x, const Window& window, const Dims& outputs);

}  // namespace rondel::ops
