#pragma once

#include <string>
#include <vector>

#include "rondel/options.h"

namespace rondel::cli {

struct RunCommand {
  std::string model;
  std::string inputs_file;
  std::vector<std::string> named_inputs;  // Each is NAME=FILE, and overrides inputs_file.
  std::string output_file;
  SessionOptions options;

  // Prints a line for each output.
  void execute() const;
};

}  // namespace rondel::cli
