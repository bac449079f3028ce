#include "compile/plan_runner.h"

#include <utility>

#include "base/flush_denormals.h"

namespace rondel::runtime {

Tensor PlanRunner::new_result(const Plan& plan, int output) {
  Tensor tensor(plan.output_types[output].dtype, plan.output_types[output].shape);
  results[output] = tensor.mutable_bytes().data();
  return tensor;
}

void PlanRunner::run(const Plan& plan, const Arguments& arguments, const ops::RunContext* context,
                     int threads) {
  const auto room_for = [&](std::size_t output) {
    return results[output] != nullptr
               ? 0
               : round_up(plan.output_types[output].bytes(), kCacheLineBytes);
  };
  Index result_bytes = 0;
  for (std::size_t i = 0; i < results.size(); ++i) result_bytes += room_for(i);
  std::byte* next = arena_.reserve(result_bytes + plan.program.arena_bytes());
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (results[i] == nullptr) results[i] = std::exchange(next, next + room_for(i));
  }

  operands_.clear();
  // An operand's pointer is not const, but no kernel writes to an input.
  for (const int input : plan.source->inputs)
    operands_.push_back({static_cast<std::byte*>(const_cast<void*>(arguments[input]->data))});
  for (const Tensor& result : plan.loop_results)
    operands_.push_back({const_cast<std::byte*>(result.bytes().data())});
  for (const int output : plan.source->outputs) operands_.push_back({results[output]});
  const FlushDenormals mode;
  plan.program.run(
      {.inputs = operands_.data(),
       .outputs = operands_.data() + plan.source->inputs.size() + plan.loop_results.size(),
       .scratch = next,
       .threads = threads > 0 ? threads : threads_,
       .context = context});
}

std::vector<Tensor> PlanRunner::run_to_tensors(const Plan& plan, const Arguments& arguments,
                                               const ops::RunContext* context) {
  clear_results(plan);
  std::vector<Tensor> outputs;
  outputs.reserve(results.size());
  for (int i = 0; i < std::ssize(results); ++i) outputs.push_back(new_result(plan, i));
  run(plan, arguments, context);
  return outputs;
}

}  // namespace rondel::runtime
