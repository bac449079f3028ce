#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "rondel/model.h"
#include "rondel/options.h"
#include "rondel/tensor.h"

namespace rondel {

struct CalibrationOptions {
  // For the sessions that are measured. Their precision and device are always float32 on the CPU.
  SessionOptions session{};
  // Called on the caller's thread after each measurement. An exception ends the calibration.
  std::function<void(int done, int total)> progress{};
};

// A matrix of weights that is large enough to be worth narrowing.
struct CalibratedMatrix {
  std::string node;
  bool is_recurrent = false;  // It is a layer's R, and not its W.
  std::int64_t weights = 0;
  std::string precision = "fp32";      // Or "int16" or "int8".
  std::optional<double> int8_error{};  // With this matrix alone in int8, if that was measured.
  std::string reason{};                // Why it stays in float32, unless that is its error.
};

struct Calibration {
  Model model;  // With its nodes' precisions annotated. A Session of it can save it.
  std::vector<CalibratedMatrix> matrices{};
  double budget = 0;  // What the error on the samples was held to, which leaves a margin.
  double error = 0;   // On the samples.
  double gain = 1;    // Float32's time on them, over this model's.

  [[nodiscard]] std::string table() const;
};

// Gives each matrix the narrowest precision that keeps the outputs within `max_error` of float32's,
// as a share of each output's largest value, or of 1 if that is more. A sample is the feeds of one
// call. For a model with state inputs the samples also go through a stream, in their order. They
// may then lack the states, or be many frames that are stacked on a leading axis, with or without
// "in:" before their names. Throws Error if there are none, or if they do not fit the model.
[[nodiscard]] Calibration calibrate(const Model& model, std::span<const NamedTensors> samples,
                                    double max_error, const CalibrationOptions& options = {});

}  // namespace rondel
