// What all the streams of one kind have in common.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "graph/model.h"
#include "rondel/stream.h"
#include "runtime/plan.h"

namespace rondel::runtime {

class Engine;

struct StreamSpec {
  // The session's model or, for one exported on whole sequences, a form of it with state inputs and
  // outputs after its own. Those may change shape from push to push, and the first push goes
  // without them.
  graph::Model model;
  std::vector<StatePair> pairs;  // Sorted by their inputs' names.
  StatePairs named_pairs;        // As the user sees them, so none for whole sequences.
  TimeAxes time_axes;
  std::vector<int> visible_outputs{};  // Those that are not state.

  [[nodiscard]] bool is_sequence() const noexcept { return named_pairs.empty(); }
};

// An engine's specs, which last as long as it does. Safe to call from many threads. Each call
// throws Error if the model cannot be streamed that way.
class StreamSpecs {
 public:
  // With no pairs, for whole sequences, along axes that are found if none are given.
  [[nodiscard]] const StreamSpec& get(const Engine& engine, const StatePairs& pairs,
                                      const TimeAxes& time_axes);
  [[nodiscard]] const StreamSpec& inferred(const Engine& engine);

 private:
  std::recursive_mutex mutex_;
  std::map<std::pair<StatePairs, TimeAxes>, std::unique_ptr<const StreamSpec>> specs_;
  const StreamSpec* inferred_ = nullptr;
};

}  // namespace rondel::runtime
