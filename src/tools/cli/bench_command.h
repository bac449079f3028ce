#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "rondel/options.h"

namespace rondel::cli {

// Every combination of the lists is timed. An empty list stands for its default.
struct BenchCommand {
  std::string model;
  std::string inputs_file;  // Without one, the inputs are made up.
  std::vector<std::int64_t> steps;
  std::vector<std::int64_t> batches;
  std::vector<int> threads;
  std::vector<std::string> strategies;
  std::vector<std::string> partitions;
  std::vector<int> simulated_cores;
  double seconds = 0.3;  // For each row.
  std::string trace_file;
  std::string plot_file;
  bool json = false;
  SessionOptions options;  // Apart from what the lists set.

  void execute() const;
};

}  // namespace rondel::cli
