// Windows of any rank and element type, as copies of what each tap reads. The plane kernels are
// faster where they apply.
#pragma once

#include "primitives/window.h"

namespace rondel::ops {

// From x of [images, channels, ...]: [images, channels, taps, outputs], with the scalar `padding`
// wherever a tap falls outside.
ValueId patches(Builder& b, ValueId x, WindowAxes axes, ValueId padding);

}  // namespace rondel::ops
