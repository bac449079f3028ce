#pragma once

#include <optional>
#include <string>
#include <vector>

#include "input_files.h"
#include "rondel/options.h"
#include "run_modes.h"

namespace rondel::cli {

struct RunCommand {
  std::string model;
  InputFlags inputs;
  std::string output_file;
  std::vector<std::string> selected_outputs;  // Empty for all.
  SessionOptions options;
  std::optional<std::int64_t> time_axis;
  bool stream = false;
  std::vector<std::string> states;  // Each is INPUT=OUTPUT, or "none".
  Framing framing;

  // Prints a line for each output.
  void execute() const;
};

}  // namespace rondel::cli
