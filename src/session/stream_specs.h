#pragma once

#include <map>
#include <memory>

#include "base/fork.h"
#include "compile/plan.h"
#include "streaming/stream_spec.h"

namespace rondel::runtime {

class Engine;

// An engine's specs, which last as long as it does. Safe to call from many threads. Each call
// throws Error if the model cannot be streamed that way.
class StreamSpecs {
 public:
  // With no pairs, for whole sequences, along axes that are found if none are given.
  [[nodiscard]] const StreamSpec& get(const Engine& engine, const StatePairs& pairs,
                                      const TimeAxes& time_axes);
  [[nodiscard]] const StreamSpec& stateless(const Engine& engine);
  // `imported` is the engine's model as it was before back ends hid parts of it.
  [[nodiscard]] const StreamSpec& inferred(const Engine& engine, const ir::Model& imported);

  // For whole sequences, or null if the model cannot be streamed so.
  [[nodiscard]] const StreamSpec* for_sequences(const Engine& engine);

  // The model that a push of these arguments runs. Throws Error if it cannot be streamed with them.
  [[nodiscard]] const ir::Model& model_for(const Engine& engine, const StreamSpec& spec,
                                           const Arguments& arguments);

 private:
  [[nodiscard]] std::unique_lock<RecursiveMutex> lock() {
    return mutex_.lock_or_reset(specs_, inferred_, stateless_, by_extents_);
  }

  RecursiveMutex mutex_;
  std::map<std::pair<StatePairs, TimeAxes>, std::shared_ptr<const StreamSpec>> specs_;
  // Null where the first proof serves those extents too.
  std::map<std::pair<const StreamSpec*, Shape>, std::unique_ptr<const StreamSpec>> by_extents_;
  std::shared_ptr<const StreamSpec> inferred_;
  std::unique_ptr<const StreamSpec> stateless_;
  bool refuses_sequences_ = false;
};

}  // namespace rondel::runtime
