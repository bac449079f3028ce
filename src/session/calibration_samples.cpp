#include "session/calibration_samples.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/fail.h"
#include "base/tensor_type.h"

namespace rondel::runtime {
namespace {

// A shorter stream is repeated up to this length, so that an error has time to build up.
constexpr std::size_t kMinStreamFrames = 32;
constexpr double kUnbounded = std::numeric_limits<double>::infinity();

// Empty for a model that has no state inputs, or leaves them in doubt.
StatePairs inferred_states(const Session& session) {
  try {
    return session.stream().states();
  } catch (const Error&) {
    return {};
  }
}

// Arrays named "out:" are the outputs that were recorded beside frames named "in:".
NamedTensors recorded_frames(const NamedTensors& sample) {
  NamedTensors stacked;
  for (const auto& [name, tensor] : sample) {
    if (name.starts_with("in:")) stacked.emplace(name.substr(3), tensor);
  }
  return stacked;
}

bool has_an_axis_more(const Session& session, const NamedTensors& sample) {
  return std::ranges::any_of(session.get_inputs(), [&](const TensorInfo& input) {
    const auto given = sample.find(input.name);
    return given != sample.end() && input.shape &&
           given->second.shape().size() == input.shape->size() + 1;
  });
}

std::vector<NamedTensors> unstacked(const NamedTensors& stacked) {
  std::vector<NamedTensors> frames;
  for (const auto& [name, tensor] : stacked) {
    const Shape& shape = tensor.shape();
    if (shape.empty() || product(shape) == 0 ||
        (!frames.empty() && shape[0] != std::ssize(frames))) {
      fail(ErrorCode::kInvalidInput,
           "input {}: expected as many frames on its first axis as the others have, got shape {}",
           quote(name), to_string(shape));
    }
    frames.resize(shape[0]);
    const Shape own = without_axis(shape, 0);
    for (Index i = 0; i < shape[0]; ++i)
      frames[i].emplace(name, tensor.view(own, i * product(own)));
  }
  return frames;
}

std::vector<double> as_doubles(const Tensor& tensor) {
  if (tensor.dtype() == DType::kFloat64)
    return {tensor.values<double>().begin(), tensor.values<double>().end()};
  if (tensor.dtype() == DType::kFloat32)
    return {tensor.values<float>().begin(), tensor.values<float>().end()};
  std::vector<double> numbers;
  for (const Half half : tensor.values<Half>()) numbers.push_back(static_cast<float>(half));
  return numbers;
}

double error_between(const std::vector<Tensor>& got, const std::vector<Tensor>& expected);

double error_between(const Tensor& got, const Tensor& expected) {
  if (got.dtype() == DType::kSequence) return error_between(got.items(), expected.items());
  if (type_of(got) != type_of(expected)) return kUnbounded;
  if (got.dtype() == DType::kString) return got.strings() == expected.strings() ? 0 : kUnbounded;
  if (kind_of(got.dtype()) != 'f')
    return std::ranges::equal(got.bytes(), expected.bytes()) ? 0 : kUnbounded;
  const std::vector<double> a = as_doubles(got);
  const std::vector<double> b = as_doubles(expected);
  double largest = 1;
  double error = 0;
  for (std::size_t i = 0; i < a.size(); ++i) {
    if (std::isfinite(b[i])) largest = std::max(largest, std::abs(b[i]));
    if (a[i] == b[i] || (std::isnan(a[i]) && std::isnan(b[i]))) continue;
    if (!std::isfinite(a[i] - b[i])) return kUnbounded;
    error = std::max(error, std::abs(a[i] - b[i]));
  }
  return error / largest;
}

double error_between(const std::vector<Tensor>& got, const std::vector<Tensor>& expected) {
  if (got.size() != expected.size()) return kUnbounded;
  double error = 0;
  for (std::size_t i = 0; i < got.size(); ++i)
    error = std::max(error, error_between(got[i], expected[i]));
  return error;
}

}  // namespace

CalibrationSamples::CalibrationSamples(const Session& reference,
                                       std::span<const NamedTensors> samples)
    : states_(inferred_states(reference)) {
  if (samples.empty()) fail(ErrorCode::kInvalidArgument, "expected at least one sample, got none");
  for (std::size_t i = 0; i < samples.size(); ++i) {
    try {
      add(reference, samples[i]);
    } catch (const Error&) {
      throw current_error(fmt::format("sample {}", i + 1));
    }
  }
  for (Frames& frames : streams_) {
    for (std::size_t i = 0; frames.size() < kMinStreamFrames; ++i) frames.push_back(frames[i]);
  }
  expected_ = run(reference);
}

void CalibrationSamples::add(const Session& reference, const NamedTensors& sample) {
  NamedTensors feeds = states_.empty() ? NamedTensors{} : recorded_frames(sample);
  const bool is_stacked =
      !feeds.empty() || (!states_.empty() && has_an_axis_more(reference, sample));
  if (feeds.empty()) feeds = sample;
  const std::size_t states =
      std::erase_if(feeds, [&](const auto& f) { return states_.contains(f.first); });
  if (!is_stacked && (states_.empty() || states > 0)) {
    (void)reference.run(sample);
    calls_.push_back(sample);
  }
  if (states_.empty() || feeds.empty()) return;
  Frames frames = is_stacked ? unstacked(feeds) : Frames{feeds};
  (void)reference.stream(states_).push(frames[0]);
  if (!is_stacked) return add_frame(std::move(feeds));
  streams_.push_back(std::move(frames));
  last_stream_is_open_ = false;
}

void CalibrationSamples::add_frame(NamedTensors frame) {
  const auto is_alike = [](const auto& a, const auto& b) {
    return a.first == b.first && type_of(a.second) == type_of(b.second);
  };
  if (!last_stream_is_open_ || !std::ranges::equal(streams_.back()[0], frame, is_alike))
    streams_.emplace_back();
  streams_.back().push_back(std::move(frame));
  last_stream_is_open_ = true;
}

std::vector<Tensor> CalibrationSamples::run(const Session& session) const {
  std::vector<Tensor> outputs;
  for (const NamedTensors& feeds : calls_) {
    for (Tensor& output : session.run(feeds)) outputs.push_back(std::move(output));
  }
  for (const Frames& frames : streams_) {
    Stream stream = session.stream(states_);
    for (const NamedTensors& frame : frames) {
      for (auto& entry : stream.push(frame)) outputs.push_back(std::move(entry.second));
    }
  }
  return outputs;
}

double CalibrationSamples::error_of(const Session& session) const {
  return error_between(run(session), expected_);
}

}  // namespace rondel::runtime
