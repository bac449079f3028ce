// Functions of float32 that the kernel tables lack, four elements at a time on any processor. The C
// library's are ten times slower. Each is within 4e-7 of its result, and passes NaN on.
#pragma once

#include "primitives/elementwise.h"

namespace rondel::ops {

extern const ScalarMap::Row kLogRow;
// log(1 + x), for x from 0 to 1.
extern const ScalarMap::Row kLog1pOfFractionRow;
extern const ScalarMap::Row kErfRow;

}  // namespace rondel::ops
