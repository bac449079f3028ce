// A model specialised to one set of input shapes.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "compile/program.h"
#include "ir/model.h"
#include "streaming/stream_spec.h"

namespace rondel::runtime {

// A tensor for each of a model's inputs, or nothing where its default stands.
using Inputs = std::vector<std::optional<Tensor>>;

// What a model's plans are differentiated for.
struct GradientSpec {
  std::vector<int> inputs;
  bool checkpoints = false;
};

// All that a plan depends on, apart from the model and the session's options.
struct PlanRequest {
  const Inputs& inputs;  // Only their types matter. Where there are frames, they are one frame's.
  std::vector<Tensor> answers{};  // What the probes so far have found.
  // If set, the model runs this many times, with these outputs feeding these inputs.
  std::optional<Index> frames{};
  std::span<const StatePair> states{};
  // If set, it runs once for each of this many streams, and every input and output has them on a
  // new leading axis.
  std::optional<Index> streams{};
  bool on_one_thread = false;
  const ir::Model* rewritten = nullptr;    // If set, it stands in for the session's model.
  std::vector<Tensor> loop_results{};      // Only their types matter, which the answers give.
  const GradientSpec* gradient = nullptr;  // Its engine's, so no part of the key.

  // Equal for requests that one plan serves.
  [[nodiscard]] std::string key() const;
};

class LoopRunner;

struct Plan {
  Program program;
  std::vector<int> inputs;   // For each of the program's inputs, the model's.
  std::vector<int> outputs;  // For each of the program's outputs, its place in output_types.
  std::vector<TensorType> output_types;
  // A shape or a branch depends on a value that is not known yet, and this plan only computes that
  // value. Ask again with it as the next answer.
  bool is_probe = false;
  // For a probe: if set, its outputs are this loop's inputs, and running that gives the answer.
  std::shared_ptr<const LoopRunner> loop{};
  // What one call's loops gave. The program reads them, after the model's inputs. Only
  // a copy of a cached plan has them.
  std::vector<Tensor> loop_results{};
  // For a gradient. This plan then has more outputs than the model. That one takes them, and then a
  // gradient for each of the model's outputs.
  std::shared_ptr<const Plan> backward{};
};

// Throws Error, naming the node, if the model cannot run on these shapes.
[[nodiscard]] std::shared_ptr<const Plan> make_plan(const ir::Model& model,
                                                    const PlanRequest& request,
                                                    const ops::Target& target,
                                                    const Preferences& preferences);

}  // namespace rondel::runtime
