#pragma once

#include <string>

#include "tools/stress/stress.h"

namespace rondel::cli {

struct StressCommand {
  stress::Options suite;
  std::string model;
  std::string inputs_file;  // Without one, the model's inputs are made up.
  SessionOptions options;   // For that model.
  std::string model_flags;  // All that were given for it, as a shell would read them.
  std::string json_file;
  std::string junit_file;

  // Throws Error after a fault, once the reports are out.
  void execute() const;
};

// As one word of a shell's command.
[[nodiscard]] std::string shell_word(const std::string& text);

}  // namespace rondel::cli
