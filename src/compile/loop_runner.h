#pragma once

#include <map>
#include <memory>
#include <vector>

#include "base/fork.h"
#include "compile/strategy.h"
#include "onnx/ops/control/dynamic_loop.h"

namespace rondel::runtime {

// Runs an ops::DynamicLoop. Its body is planned as a model is: once for each set of shapes, with
// probes for what only values can tell. Safe to call from many threads.
class LoopRunner {
 public:
  LoopRunner(std::shared_ptr<const ops::DynamicLoop> loop, const ops::Target& target,
             const Preferences& preferences)
      : loop_(std::move(loop)), target_(target), preferences_(preferences) {}

  // Adds the loop's results to `results`, and returns the answer that lowering asked for.
  [[nodiscard]] Tensor run(const std::vector<Tensor>& inputs, std::vector<Tensor>& results,
                           const ops::RunContext* context) const;

 private:
  struct PassPlan;
  struct Run;

  [[nodiscard]] Tensor run(const std::vector<Tensor>& inputs, std::vector<Tensor>& results,
                           Run& run) const;
  [[nodiscard]] ops::Bundle<Tensor> run_pass(const ops::Bundle<Tensor>& arguments, Run& run) const;
  [[nodiscard]] std::shared_ptr<const PassPlan> plan_for(const Shape& key,
                                                         const ops::Bundle<Tensor>& arguments,
                                                         const std::vector<Tensor>& answers) const;

  std::shared_ptr<const ops::DynamicLoop> loop_;
  ops::Target target_;
  Preferences preferences_;
  mutable Mutex mutex_;
  mutable std::map<Shape, std::shared_ptr<const PassPlan>> plans_;
};

// Throws Error if there have been too many. Each starts again from the inputs, or from a pass's.
void check_room_for_probe(std::size_t probes, std::string_view whose_values);

// Throws Error if a run of the program, with outputs of these types, would be over the limit.
void check_run_memory(const Program& program, const std::vector<TensorType>& outputs,
                      const Limits& limits);

}  // namespace rondel::runtime
