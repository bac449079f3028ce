#include "session/stream_trial.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <random>

#include "base/fail.h"
#include "primitives/movement.h"
#include "session/engine.h"
#include "session/stream_state.h"

namespace rondel::runtime {
namespace {

// In multiples of the model's stride. The second is for a model that needs longer chunks.
constexpr std::array<Index, 2> kPieceLengths{4, 64};
constexpr Index kPieces = 3;
// Of the mean magnitude. That is far above rounding, also where a quantised level flips.
constexpr double kTolerance = 1e-3;

Tensor noise(const TensorType& type, std::minstd_rand& random) {
  Tensor tensor(type.dtype, type.shape);
  if (type.dtype == DType::kFloat32) {
    // It is positive, since models take logarithms and roots of their input.
    for (float& x : tensor.mutable_values<float>())
      x = static_cast<float>(1 + random() % 256) / 128;
  } else {
    for (Index& x : tensor.mutable_values<Index>()) x = static_cast<Index>(random() % 2);
  }
  return tensor;
}

class Trial {
 public:
  Trial(const Engine& engine, const StreamSpec& spec, const LongCall& call)
      : spec_(spec), call_(call), workspace_(engine), b_(engine.target()) {}

  // Returns false if there is an input whose values cannot be made up, such as a length.
  bool make_inputs(Index length) {
    std::minstd_rand random;  // Unseeded, so that the verdict never varies.
    for (std::size_t i = 0; i < spec_.model.inputs.size(); ++i) {
      const TensorInfo& info = spec_.model.inputs[i];
      if (spec_.model.defaults[i] || spec_.named_pairs.contains(info.name)) continue;
      const auto axis = call_.axes.find(info.name);
      const bool is_signal = axis != call_.axes.end();
      if (!info.shape ||
          (info.dtype != DType::kFloat32 && !(is_signal && info.dtype == DType::kInt64)))
        return false;
      Shape shape;
      for (const Dimension& dimension : *info.shape) shape.push_back(dimension.extent.value_or(1));
      if (is_signal) shape[axis->second] = length;
      b_.check({info.dtype, shape});
      inputs_[info.name] = noise({info.dtype, shape}, random);
    }
    return true;
  }

  // The name of an output that differs, if any does.
  std::optional<std::string> run(Index piece) {
    StreamState whole_state;
    StreamState state;
    const std::vector<Tensor> whole = push(whole_state, {0, kPieces * piece});
    std::vector<std::vector<Tensor>> pieces;
    for (Index i = 0; i < kPieces; ++i) pieces.push_back(push(state, {i * piece, (i + 1) * piece}));
    // An axis that the states follow is the batch.
    if (*state.types() != *whole_state.types()) return std::nullopt;
    for (const int output : spec_.visible_outputs) {
      const Shape& all = whole[output].shape();
      const Shape& last = pieces.back()[output].shape();
      if (whole[output].dtype() != DType::kFloat32 || all.size() != last.size()) continue;
      const Index axis = std::ranges::mismatch(all, last).in1 - all.begin();
      const bool is_timed = axis < std::ssize(all);
      ops::Values parts;
      for (const std::vector<Tensor>& own : std::span(pieces).last(is_timed ? kPieces : 1))
        parts.push_back(b_.constant(own[output]));
      const Tensor joined =
          is_timed ? b_.known(ops::concat(b_, parts, axis)) : pieces.back()[output];
      // Without a proof, it may be a model of frames, whose long call means something else.
      if (!call_.is_proved && (!is_timed || joined.shape() != all)) continue;
      if (joined.shape() != all || differs(joined, whole[output]))
        return spec_.model.outputs[output].name;
    }
    return std::nullopt;
  }

 private:
  std::vector<Tensor> push(StreamState& state, Range items) {
    NamedTensors feeds = inputs_;
    for (const auto& [name, axis] : call_.axes)
      feeds[name] = b_.known(ops::slice(b_, b_.constant(feeds[name]), axis, items));
    bind_arguments(spec_.model, workspace_.view(feeds), workspace_.arguments, spec_.pairs);
    const auto cached = state.attach(spec_, workspace_, nullptr);
    std::vector<Tensor> outputs = workspace_.run_to_tensors(*cached->plan, nullptr);
    state.advance(spec_, cached->states, workspace_.results);
    return outputs;
  }

  static bool differs(const Tensor& got, const Tensor& wanted) {
    double error = 0;
    double magnitude = 0;
    const float* own = got.values<float>().data();
    for (const float x : wanted.values<float>()) {
      error += std::abs(*own++ - x);
      magnitude += std::abs(x);
    }
    return error > kTolerance * magnitude;
  }

  const StreamSpec& spec_;
  const LongCall& call_;
  Workspace workspace_;
  ops::Builder b_;  // It cuts and joins the tensors, as constants.
  NamedTensors inputs_;
};

}  // namespace

void compare_pieces_with_whole(const Engine& engine, const StreamSpec& spec, const LongCall& call) {
  std::optional<std::string> output;
  for (const Index length : kPieceLengths) {
    try {
      Trial trial(engine, spec, call);
      if (trial.make_inputs(kPieces * length * call.stride))
        output = trial.run(length * call.stride);
      break;
    } catch (const Error&) {
      continue;  // The model does not take that length.
    }
  }
  if (!output) return;
  fail(ErrorCode::kUnsupported,
       "cannot stream with the model's own states: with those fed back, output {} is not what one "
       "long call gives. Name the pairs of states to have each push be one call of the model all "
       "the same",
       quote(*output));
}

}  // namespace rondel::runtime
