// Models with inputs, on which a device is held to the CPU's results. They need no test framework,
// so that they can go to a machine with a GPU.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tools/stress/cases/case.h"

namespace rondel::cuda {

using stress::Case;
using stress::CaseBuilder;

// Every kernel, in its usual and its awkward shapes. All of each model is meant for the device.
[[nodiscard]] std::vector<Case> kernel_cases();

// The shapes on which the back end is timed.
struct TimedShape {
  std::string group;
  std::string cell;  // "lstm" and "gru" are ONNX's. The "scan_" cells are step nets of primitives.
  std::int64_t layers;
  std::int64_t hidden;
  std::int64_t steps;
  std::int64_t batch = 1;
  std::int64_t features = hidden;
  std::int64_t directions = 1;
  std::string name{};  // In the table of times.

  [[nodiscard]] std::string description() const;
  [[nodiscard]] Case build() const;
};
[[nodiscard]] std::vector<TimedShape> timed_shapes();

}  // namespace rondel::cuda
