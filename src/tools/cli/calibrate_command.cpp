#include "calibrate_command.h"

#include <fmt/core.h>

#include <cstdio>

#include "array_files.h"
#include "rondel/calibration.h"
#include "rondel/session.h"

namespace rondel::cli {

void CalibrateCommand::execute() const {
  refuse_overwriting(output_file, inputs_files);
  refuse_overwriting(output_file, {model});
  const Model original = Model::load(std::filesystem::path(model), options.limits);
  std::vector<NamedTensors> samples;
  samples.reserve(inputs_files.size());
  for (const std::string& path : inputs_files) samples.push_back(read_npz(path));
  const auto show_progress = [](int done, int total) {
    fmt::print(stderr, "\rCalibrating: {} of {}{}", done, total, done == total ? "\n" : "");
  };
  const Calibration result = calibrate(original, samples, max_error, {options, show_progress});
  Session(result.model, options).save(output_file);
  fmt::print("{}", result.table());
}

}  // namespace rondel::cli
