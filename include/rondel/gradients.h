// The backward pass. See Session::gradients() and Session::record().
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "rondel/run_options.h"
#include "rondel/tensor.h"

namespace rondel {

namespace runtime {
struct Recording;
}

struct GradientOptions {
  // A recurrence of T steps keeps its states about every √T of them, and no more. The backward pass
  // computes the rest again. Gradients differ from those without only by rounding.
  bool checkpoints = false;
  RunOptions run{};
};

// A run's outputs, with all that its backward pass needs. It refers to no feed, and outlives its
// session. Copies share it, and any number of threads may call it at once.
class Tape {
 public:
  // For rondel's own use.
  explicit Tape(std::shared_ptr<const runtime::Recording> recording);

  [[nodiscard]] const NamedTensors& outputs() const noexcept;

  // From the gradients of a loss with respect to some of outputs(), those with respect to the
  // inputs and weights that were asked for. Throws Error unless each has its output's type and
  // shape.
  [[nodiscard]] NamedTensors gradients(const NamedTensors& output_gradients,
                                       const RunOptions& options = {}) const;

 private:
  std::shared_ptr<const runtime::Recording> recording_;
};

}  // namespace rondel
