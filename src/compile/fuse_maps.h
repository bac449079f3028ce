#pragma once

#include "compile/flat_net.h"

namespace rondel::runtime {

// Joins the consecutive element-wise operators of each recurrence into one. Work that can be
// hoisted is on no recurrence, and stays apart. No result changes by a bit.
void fuse_maps(FlatNet& net, const kernels::Kernels& kernels);

}  // namespace rondel::runtime
