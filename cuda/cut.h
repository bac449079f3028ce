#pragma once

#include <memory>

#include "cuda/device_program.h"
#include "ir/graph.h"

namespace rondel::cuda {

// Replaces each largest part of a lowered graph that the device supports with a
// runtime::DevicePart. `device` is its name, for pictures and messages.
void cut_for_device(ir::Graph& graph, const std::shared_ptr<DeviceSession>& session,
                    const std::string& device, Index lanes);

}  // namespace rondel::cuda
