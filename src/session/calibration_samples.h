// The samples of a calibration, and how far a session's outputs on them are from float32's.
#pragma once

#include <span>
#include <vector>

#include "rondel/session.h"

namespace rondel::runtime {

class CalibrationSamples {
 public:
  // See calibrate(). It borrows the samples' elements. Throws Error unless they run on `reference`.
  CalibrationSamples(const Session& reference, std::span<const NamedTensors> samples);

  // The outputs of each call, and then those of each stream's frames.
  [[nodiscard]] std::vector<Tensor> run(const Session& session) const;
  // The largest in any of those, as a share of that output's largest value or of 1.
  [[nodiscard]] double error_of(const Session& session) const;

 private:
  using Frames = std::vector<NamedTensors>;

  void add(const Session& reference, const NamedTensors& sample);
  void add_frame(NamedTensors frame);

  StatePairs states_;
  std::vector<NamedTensors> calls_;
  std::vector<Frames> streams_;
  bool last_stream_is_open_ = false;  // It is made of single samples, and the next may join it.
  std::vector<Tensor> expected_;
};

}  // namespace rondel::runtime
