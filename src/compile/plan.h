// A model compiled for all the lengths that pass some guards, and bound to one call's.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "compile/net_compiler.h"
#include "ir/model.h"
#include "onnx/ops/control/dynamic_loop.h"
#include "rondel/buffer.h"
#include "streaming/stream_spec.h"

namespace rondel::runtime {

// A buffer for each of a model's inputs, or nothing where its default stands. It owns nothing, so
// filling it a second time allocates nothing.
using Arguments = std::vector<std::optional<InputBuffer>>;

[[nodiscard]] inline InputBuffer buffer_of(std::string_view name, const Tensor& tensor) noexcept {
  return {name, tensor.dtype(), tensor.shape(), tensor.bytes().data()};
}
[[nodiscard]] Arguments arguments_of(std::span<const Tensor> tensors);

// What a model's plans are differentiated for.
struct GradientSpec {
  std::vector<int> inputs;
  bool checkpoints = false;
};

// All that a plan depends on, apart from the session's options.
struct PlanRequest {
  // Only their types matter. Where there are frames, they are one frame's.
  const Arguments& arguments;
  // What is planned: a model, or one pass of a loop whose states have these forms.
  const ir::Model* model = nullptr;
  std::shared_ptr<const ops::DynamicLoop> loop{};
  std::span<const ops::Form> forms{};

  std::vector<Tensor> answers{};       // What the probes so far have found.
  std::vector<Tensor> loop_results{};  // Only their types matter, which the answers give.
  // If set, the model runs this many times, with these outputs feeding these inputs.
  std::optional<Index> frames{};
  std::span<const StatePair> states{};
  // If set, it runs once for each of this many streams, and every input and output has them on a
  // new leading axis.
  std::optional<Index> streams{};
  bool on_one_thread = false;

  // Splits the request into the lengths that guards judge, and a key that tells all the rest.
  void split(Shape& key, Shape& lengths) const;
};

struct Plan;

struct GuardedPlan {
  Lengths lengths;  // First, since the others refer to it.
  std::optional<NetCompiler> net;
  std::vector<int> inputs;   // For each of the net's inputs, its place among the arguments.
  std::vector<int> outputs;  // For each of the net's outputs, its place in output_types.
  SymbolicTypes output_types;
  // A shape or a branch depends on a value that is not known yet, and this plan only computes that
  // value. Ask again with it as the next answer.
  bool is_probe = false;
  // For a probe: if set, its outputs are this loop's inputs, and running that gives the answer.
  std::shared_ptr<const ops::DynamicLoop> loop;
  // For a pass of a loop: that loop, its results' forms, and how many passes it counts as.
  std::shared_ptr<const ops::DynamicLoop> owner;
  std::vector<ops::Form> forms;
  Index cost_in_passes = 1;
  // For a gradient. This plan then has more outputs than the model. That one takes them, and then a
  // gradient for each of the model's outputs.
  std::shared_ptr<const Plan> backward;
  std::vector<std::string>
      pins;  // For people: each length that this plan is fixed to, and by what.
};

struct Plan {
  std::shared_ptr<const GuardedPlan> source;
  Shape lengths;
  Program program;
  std::vector<TensorType> output_types;
  // The size of the largest value that is kept outside the step nets, if that is 1 MiB or more.
  Index largest_temporary_bytes = 0;
  // What one call's loops gave. The program reads them after the arguments.
  std::vector<Tensor> loop_results{};
};

// Throws Error, naming the node, if the model cannot run on the request's shapes.
[[nodiscard]] std::shared_ptr<const GuardedPlan> make_plan(const PlanRequest& request,
                                                           const ops::Target& target,
                                                           const Preferences& preferences,
                                                           const GradientSpec* gradient = nullptr);

// The lengths must pass the plan's guards. Throws Error if a run would be over a limit.
[[nodiscard]] std::shared_ptr<const Plan> bind_plan(std::shared_ptr<const GuardedPlan> source,
                                                    const Shape& lengths, const Limits& limits);

}  // namespace rondel::runtime
