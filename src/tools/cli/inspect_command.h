#pragma once

#include <cstdint>
#include <string>

#include "rondel/options.h"

namespace rondel::cli {

struct InspectCommand {
  std::string model;
  bool shows_plan = false;
  std::string inputs_file;  // Without one, the plan is for made-up inputs of `steps` steps.
  std::int64_t steps = 256;
  std::string dot_file;
  SessionOptions options;

  // A model that cannot run is still described, and drawn, as far as it can be.
  void execute() const;
};

}  // namespace rondel::cli
