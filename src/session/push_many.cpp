// Many frames of one stream in a call.
#include <algorithm>

#include "base/fail.h"
#include "base/string_elements.h"
#include "session/stream_core.h"
#include "session/watch.h"

namespace rondel {
namespace runtime {
namespace {

class FrameStack {
 public:
  // The arguments are stacked.
  explicit FrameStack(Arguments arguments)
      : stacked_(std::move(arguments)), is_uniform_(stacked_.size()) {
    const auto first = std::ranges::find_if(stacked_, [](const auto& a) { return a.has_value(); });
    if (first == stacked_.end())
      fail(ErrorCode::kInvalidInput, "expected a stacked input to count the frames of, got none");
    frames_ = (*first)->shape[0];
    for (auto& input : stacked_) {
      if (!input) continue;
      if (input->shape[0] != frames_) {
        fail(ErrorCode::kInvalidInput, "input {}: expected {} frames, as {} has, got {}",
             quote(input->name), frames_, quote((*first)->name), input->shape[0]);
      }
      input->shape = input->shape.subspan(1);
      // Zeros stand for the frame of an empty stack, whose outputs still need their shapes.
      if (frames_ > 0) continue;
      input->data =
          stand_ins_.emplace_back(Tensor::zeros(input->dtype, type_of_buffer(*input).shape))
              .bytes()
              .data();
    }
  }

  [[nodiscard]] Index frames() const noexcept { return frames_; }

  // Those after it follow in memory.
  void select(Index frame, Arguments& arguments) const {
    arguments = stacked_;
    for (auto& input : arguments) {
      if (input) input->data = elements_of(*input) + frame * type_of_buffer(*input).bytes();
    }
  }

  // Whether every frame would give the plan's probes the same answers.
  [[nodiscard]] bool keeps_to(const CachedPlan& cached) {
    return std::ranges::all_of(cached.probes, [&](const Probe& probe) {
      return std::ranges::all_of(probe.plan->source->inputs,
                                 [&](int input) { return is_uniform(input); });
    });
  }

 private:
  static const std::byte* elements_of(const InputBuffer& input) {
    return static_cast<const std::byte*>(input.data);
  }

  bool is_uniform(int index) {
    const auto& input = stacked_[index];
    if (!input) return false;  // A state.
    if (!is_uniform_[index]) {
      const Index bytes = type_of_buffer(*input).bytes();
      const std::byte* all = elements_of(*input);
      is_uniform_[index] = std::equal(all + bytes, all + frames_ * bytes, all);
    }
    return *is_uniform_[index];
  }

  Arguments stacked_;  // With the shapes of one frame.
  Index frames_ = 0;
  std::vector<std::optional<bool>> is_uniform_;
  std::vector<Tensor> stand_ins_;
};

// Gives each output's place for that frame, making the tensors at the first.
void place_outputs(const StreamSpec& spec, const Plan& plan, Index frame, Index frames,
                   NamedTensors& outputs, std::vector<std::byte*>& results) {
  results.assign(plan.output_types.size(), nullptr);
  for (const int output : spec.visible_outputs) {
    const TensorType& type = plan.output_types[output];
    const Shape shape = with_axis(type.shape, 0, frames);
    const std::string& name = spec.model.outputs[output].name;
    Tensor& stack = outputs.try_emplace(name, type.dtype, shape).first->second;
    if (shape != stack.shape()) {
      fail(ErrorCode::kInvalidInput, "output {} changes shape at frame {}, so it cannot be stacked",
           quote(name), frame);
    }
    results[output] = stack.mutable_bytes().data() + frame * type.bytes();
  }
}

// Frames go singly for as long as they need different plans, and the rest go as one step net.
NamedTensors push_frames(StreamCore& core, Workspace& workspace, const ops::RunContext* context) {
  const StreamSpec& spec = core.spec;
  FrameStack stack(workspace.arguments);
  StreamState state = core.state;
  NamedTensors outputs;
  std::vector<std::byte*> results;
  Index frame = 0;
  do {
    stack.select(frame, workspace.arguments);
    const auto single = state.attach(spec, workspace, context);
    place_outputs(spec, *single->plan, frame, stack.frames(), outputs, results);
    if (stack.frames() == 0) return outputs;
    const Index count =
        single->keeps_shapes && stack.keeps_to(*single) ? stack.frames() - frame : 1;
    const auto cached = count > 1 ? workspace.plan_for({&spec, count}, context) : single;
    workspace.results = results;
    workspace.run(*cached->plan, context);
    state.advance(spec, single->states, workspace.results);
    frame += count;
  } while (frame < stack.frames());
  own_all_strings(outputs);
  core.state = state;
  return outputs;
}

}  // namespace
}  // namespace runtime

NamedTensors Stream::push_many(const NamedTensors& stacked_feeds, const RunOptions& options) {
  const runtime::Watch watch(options);
  const auto workspace = core_->engine->lease_workspace();
  core_->bind(*workspace, workspace->view(stacked_feeds), true);
  return runtime::push_frames(*core_, *workspace, watch.context());
}

}  // namespace rondel
