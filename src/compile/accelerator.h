// What the runtime asks of the CUDA back end, which cuda/ implements.
#pragma once

#include <memory>

#include "ir/graph.h"
#include "primitives/primitive.h"
#include "rondel/cuda.h"

namespace rondel::runtime {

// Part of a lowered graph as one primitive, whose kernel runs it on the device and waits for it.
class DevicePart : public ops::Primitive {
 public:
  [[nodiscard]] virtual DevicePartReport report() const = 0;
};

// A session's hold on a device. Safe to call from many threads.
class Accelerator {
 public:
  virtual ~Accelerator() = default;

  // Replaces what the device supports with DeviceParts. The graph's inputs and outputs stay.
  virtual void place(ir::Graph& optimised, const ops::Target& target) const = 0;
};

}  // namespace rondel::runtime
