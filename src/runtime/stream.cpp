#include "rondel/stream.h"

#include <algorithm>

#include "base/fail.h"
#include "rondel/session.h"
#include "runtime/engine.h"
#include "runtime/feeds.h"

namespace rondel {
namespace {

using runtime::Inputs;
using runtime::StatePair;

Index count_frames(const NamedTensors& stacked) {
  if (stacked.empty())
    fail(ErrorCode::kInvalidInput, "expected a stacked input to count the frames of, got none");
  const auto& [first_name, first] = *stacked.begin();
  for (const auto& [name, tensor] : stacked) {
    if (tensor.shape()[0] != first.shape()[0]) {
      fail(ErrorCode::kInvalidInput, "input {}: expected {} frames, as {} has, got {}", quote(name),
           first.shape()[0], quote(first_name), tensor.shape()[0]);
    }
  }
  return first.shape()[0];
}

// Zeros stand for the frame of an empty stack, whose outputs still need their shapes.
Inputs frame_of(Inputs stacked, Index frame) {
  for (std::optional<Tensor>& input : stacked) {
    if (!input) continue;
    const Shape shape = without_axis(input->shape(), 0);
    input = input->shape()[0] == 0 ? Tensor::zeros(input->dtype(), shape)
                                   : input->view(shape, frame * product(shape));
  }
  return stacked;
}

bool frames_are_equal(const Tensor& stacked) {
  const std::span<const std::byte> bytes = stacked.bytes();
  return bytes.empty() || std::equal(bytes.begin() + std::ssize(bytes) / stacked.shape()[0],
                                     bytes.end(), bytes.begin());
}

}  // namespace

class Stream::Impl {
 public:
  Impl(std::shared_ptr<const runtime::Engine> engine, const StatePairs& names)
      : engine_(std::move(engine)), model_(engine_->model()) {
    if (names.empty()) {
      fail(ErrorCode::kInvalidArgument,
           "expected each state input with the output that feeds it, got no pair");
    }
    for (const auto& [input, output] : names) {
      pairs_.push_back({graph::index_of(model_.inputs, input, "input"),
                        graph::index_of(model_.outputs, output, "output")});
      if (!model_.inputs[pairs_.back().input].shape) {
        fail(ErrorCode::kUnsupported, "state {} has no declared shape to start from", quote(input));
      }
    }
  }

  NamedTensors push(const NamedTensors& feeds) {
    const Inputs inputs = runtime::bind_feeds(model_, feeds, pairs_);
    return finish(step(inputs, states_for(inputs)));
  }

  NamedTensors push_many(const NamedTensors& feeds) {
    Inputs stacked = runtime::bind_feeds(model_, feeds, pairs_, true);
    const Index frames = count_frames(feeds);
    const std::vector<Tensor> states = states_for(frame_of(stacked, 0));
    const Inputs first = with_states(frame_of(stacked, 0), states);
    runtime::PlanRequest request{first};
    std::vector<bool> probed(first.size(), false);
    check_states(engine_->resolve(request, &probed)->output_types, states);

    // One plan serves every frame only if all of them would give its probes the same answers.
    for (std::size_t i = 0; i < probed.size() && frames > 1; ++i) {
      if (probed[i] && !(stacked[i] && frames_are_equal(*stacked[i])))
        return finish(step_each(stacked, frames, states));
    }
    request.frames = frames;
    request.states = pairs_;
    return finish(
        engine_->execute(*engine_->resolve(request), with_states(std::move(stacked), states)));
  }

  void reset() noexcept { states_.clear(); }

 private:
  [[nodiscard]] bool is_state(int output) const {
    return std::ranges::count(pairs_, output, &StatePair::output) > 0;
  }

  [[nodiscard]] Inputs with_states(Inputs inputs, const std::vector<Tensor>& states) const {
    for (std::size_t i = 0; i < pairs_.size(); ++i) inputs[pairs_[i].input] = states[i];
    return inputs;
  }

  [[nodiscard]] std::vector<Tensor> states_in(const std::vector<Tensor>& outputs) const {
    std::vector<Tensor> states;
    for (const StatePair& pair : pairs_) states.push_back(outputs[pair.output]);
    return states;
  }

  void check_states(const std::vector<TensorType>& outputs,
                    const std::vector<Tensor>& states) const {
    for (std::size_t i = 0; i < pairs_.size(); ++i) {
      if (outputs[pairs_[i].output] == type_of(states[i])) continue;
      fail(ErrorCode::kInvalidInput, "state {}: expected output {} to be {} like it, got {}",
           quote(model_.inputs[pairs_[i].input].name), quote(model_.outputs[pairs_[i].output].name),
           to_string(type_of(states[i])), to_string(outputs[pairs_[i].output]));
    }
  }

  [[nodiscard]] std::vector<Tensor> zero_states(Index free_extent) const {
    std::vector<Tensor> states;
    for (const StatePair& pair : pairs_) {
      const TensorInfo& info = model_.inputs[pair.input];
      Shape shape;
      for (const Dimension& dimension : *info.shape)
        shape.push_back(dimension.extent.value_or(free_extent));
      states.push_back(Tensor::zeros(info.dtype, std::move(shape)));
    }
    return states;
  }

  // A state's free dimension is the batch, but files do not say which input axis that is. The first
  // of the inputs' extents with which the model gives its states back unchanged in shape is taken.
  [[nodiscard]] std::vector<Tensor> states_for(const Inputs& inputs) const {
    if (!states_.empty()) return states_;
    Shape candidates{1};
    for (const std::optional<Tensor>& input : inputs) {
      if (input) candidates = joined(candidates, input->shape());
    }
    std::exception_ptr first_error;
    for (const Index extent : candidates) {
      try {
        std::vector<Tensor> states = zero_states(extent);
        const Inputs all = with_states(inputs, states);
        runtime::PlanRequest request{all};
        check_states(engine_->resolve(request)->output_types, states);
        return states;
      } catch (const Error&) {
        if (!first_error) first_error = std::current_exception();
      }
    }
    std::rethrow_exception(first_error);
  }

  [[nodiscard]] std::vector<Tensor> step(const Inputs& inputs,
                                         const std::vector<Tensor>& states) const {
    const Inputs all = with_states(inputs, states);
    runtime::PlanRequest request{all};
    const auto plan = engine_->resolve(request);
    check_states(plan->output_types, states);
    return engine_->execute(*plan, all);
  }

  [[nodiscard]] std::vector<Tensor> step_each(const Inputs& stacked, Index frames,
                                              std::vector<Tensor> states) const {
    std::vector<Tensor> results(model_.outputs.size());
    for (Index frame = 0; frame < frames; ++frame) {
      const std::vector<Tensor> outputs = step(frame_of(stacked, frame), states);
      states = states_in(outputs);
      for (int i = 0; i < std::ssize(outputs); ++i) {
        const Shape shape = with_axis(outputs[i].shape(), 0, frames);
        if (is_state(i)) {
          results[i] = outputs[i];
          continue;
        }
        if (frame == 0) results[i] = Tensor(outputs[i].dtype(), shape);
        if (shape != results[i].shape()) {
          fail(ErrorCode::kInvalidInput,
               "output {} changes shape at frame {}, so it cannot be stacked",
               quote(model_.outputs[i].name), frame);
        }
        std::ranges::copy(outputs[i].bytes(), results[i].mutable_bytes().begin() +
                                                  frame * std::ssize(outputs[i].bytes()));
      }
    }
    return results;
  }

  NamedTensors finish(const std::vector<Tensor>& outputs) {
    NamedTensors named;
    for (int i = 0; i < std::ssize(outputs); ++i) {
      if (!is_state(i)) named.emplace(model_.outputs[i].name, outputs[i]);
    }
    states_ = states_in(outputs);
    return named;
  }

  std::shared_ptr<const runtime::Engine> engine_;
  const graph::Model& model_;
  std::vector<StatePair> pairs_;
  std::vector<Tensor> states_;  // One for each pair, or none before the first push.
};

Stream Session::stream(const StatePairs& states) const {
  return Stream(std::make_unique<Stream::Impl>(engine_, states));
}

Stream::Stream(std::unique_ptr<Impl> impl) noexcept : impl_(std::move(impl)) {}
Stream::Stream(Stream&&) noexcept = default;
Stream& Stream::operator=(Stream&&) noexcept = default;
Stream::~Stream() = default;

NamedTensors Stream::push(const NamedTensors& feeds) { return impl_->push(feeds); }
NamedTensors Stream::push_many(const NamedTensors& stacked_feeds) {
  return impl_->push_many(stacked_feeds);
}
void Stream::reset() noexcept { impl_->reset(); }

}  // namespace rondel
