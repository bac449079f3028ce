#pragma once

#include <optional>
#include <string>
#include <vector>

#include "csv_reader.h"
#include "rondel/options.h"
#include "stream_run.h"

namespace rondel::cli {

struct RunCommand {
  std::string model;
  std::string inputs_file;
  std::vector<std::string> named_inputs;  // Each is NAME=FILE, and overrides inputs_file.
  std::string output_file;
  SessionOptions options;
  CsvHints csv;
  std::optional<std::int64_t> time_axis;
  bool stream = false;
  std::vector<std::string> states;  // Each is INPUT=OUTPUT.
  Framing framing;

  // Prints a line for each output.
  void execute() const;
};

}  // namespace rondel::cli
