#pragma once

#include <memory>

#include "rondel/stream.h"
#include "session/engine.h"
#include "session/stream_state.h"

namespace rondel::runtime {

// What stands behind a Stream. It is small: plans and working memory are the engine's.
class StreamCore {
 public:
  // What prepare() sets aside for one stream.
  struct Reserved {
    Workspace workspace;
    StateTypes restored{};  // Held so that no push has to free them.
  };

  StreamCore(std::shared_ptr<const Engine> owner, const StreamSpec& kind)
      : engine(std::move(owner)), spec(kind) {}

  [[nodiscard]] static StreamCore& of(Stream& stream) noexcept { return *stream.core_; }

  // Checks the feeds, and makes them the workspace's arguments.
  void bind(Workspace& workspace, std::span<const InputBuffer> feeds, bool stacked = false) const {
    bind_arguments(spec.model, feeds, workspace.arguments, spec.pairs, stacked);
    if (stacked && feeds.empty()) return;
    bind_random_key(engine->model(), workspace.arguments, random_key,
                    stacked ? std::optional(feeds[0].shape[0]) : std::nullopt);
  }

  // A new tensor for each output that is not state, as the workspace's results. The others are
  // null.
  [[nodiscard]] NamedTensors new_outputs(Workspace& workspace, const Plan& plan) const {
    workspace.clear_results(plan);
    NamedTensors outputs;
    for (const int output : spec.visible_outputs) {
      if (const std::string& name = spec.model.outputs[output].name; !outputs.contains(name))
        outputs.emplace(name, workspace.new_result(plan, output));
    }
    return outputs;
  }

  const std::shared_ptr<const Engine> engine;
  const StreamSpec& spec;
  StreamState state;
  std::unique_ptr<Reserved> reserved;
  mutable std::vector<Index> random_key;  // That of the present push, if the model needs one.
};

}  // namespace rondel::runtime
