#pragma once

#include "primitives/builder.h"

namespace rondel::ops {

// The discrete Fourier transform along the last axis but one, of x of [..., samples, 1 or 2].
ValueId transform_rows(Builder& b, ValueId x, Index length, bool inverse, bool one_sided);

}  // namespace rondel::ops
