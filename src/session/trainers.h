// The engines that compute a model's gradients.
#pragma once

#include <list>
#include <memory>
#include <string>
#include <vector>

#include "base/fork.h"
#include "session/engine.h"

namespace rondel::runtime {

class WeightSet;

// The names in both lists are sorted, and none is repeated.
struct GradientQuestion {
  std::vector<std::string> wrt;
  std::vector<std::string> outputs;
  bool checkpoints = false;

  bool operator==(const GradientQuestion&) const = default;
};

// The engine's model has just the question's outputs, and the weights in `wrt` are inputs of it. So
// its plans serve any values of those, and hold the others as constants.
struct Trainer {
  GradientQuestion question;
  NamedTensors frozen;  // Those others. Held, so that their addresses tell them from later ones.
  std::unique_ptr<const Engine> engine;
  // Apart from the engine's own, each of which grows to hold a whole tape.
  mutable SpareWorkspaces backward_workspaces;
};

// Those used most recently. Safe to call from many threads.
class Trainers {
 public:
  // Throws Error for a name that is unknown, or not that of a float.
  [[nodiscard]] std::shared_ptr<const Trainer> get(const WeightSet& weight_set,
                                                   const GradientQuestion& question);

 private:
  Mutex mutex_;
  std::list<std::shared_ptr<const Trainer>> recent_;
};

// Throws Error, listing the first few of the names that there are. `what` is such as "a weight".
[[noreturn]] void refuse_name(std::string_view name, std::string_view what,
                              const NamedTensors& known);

}  // namespace rondel::runtime
