#pragma once

#include <string>
#include <vector>

#include "rondel/options.h"

namespace rondel::cli {

struct CalibrateCommand {
  std::string model;
  std::vector<std::string> inputs_files;  // A sample each.
  double max_error = 0;
  std::string output_file;
  SessionOptions options;

  // Shows its progress on standard error, and prints a table of its choices.
  void execute() const;
};

}  // namespace rondel::cli
