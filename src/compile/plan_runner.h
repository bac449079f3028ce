#pragma once

#include <vector>

#include "base/memory.h"
#include "compile/plan.h"

namespace rondel::runtime {

// The memory in which one call runs its plans. It grows to the largest run that it has served, so a
// warm call allocates nothing.
class PlanRunner {
 public:
  explicit PlanRunner(int threads) noexcept : threads_(threads) {}

  // Makes every result null.
  void clear_results(const Plan& plan) { results.assign(plan.output_types.size(), nullptr); }
  // A tensor that the run will fill.
  [[nodiscard]] Tensor new_result(const Plan& plan, int output);
  // From the arguments to the results. A result that is null gets a place here, which lasts until
  // the next run. `threads` is the runner's own number if 0.
  void run(const Plan& plan, const Arguments& arguments, const ops::RunContext* context,
           int threads = 0);
  // With a new tensor for every result.
  [[nodiscard]] std::vector<Tensor> run_to_tensors(const Plan& plan, const Arguments& arguments,
                                                   const ops::RunContext* context);

  std::vector<std::byte*> results;  // For each of the plan's output_types.
  // For the planner, which would otherwise allocate them for each request.
  Shape key;
  Shape lengths;

 private:
  int threads_;
  std::vector<ops::Operand> operands_;
  Arena arena_;
};

}  // namespace rondel::runtime
