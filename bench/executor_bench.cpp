// What the executor costs, on a grid of 8 layers by 1,000 timesteps of empty operators.
#include <benchmark/benchmark.h>

#include "sched/threaded_executor.h"

namespace rondel::sched {
namespace {

constexpr int kLayers = 8;
constexpr int kSteps = 1000;

class Idle final : public OperatorRunner {
 public:
  void run(const OpTask& /*task*/) const override {}
};

void grid(benchmark::State& state) {
  const auto threads = static_cast<int>(state.range(0));
  const auto block_steps = static_cast<int>(state.range(1));
  NetSpec net{std::vector(kLayers + 1, Storage::kPerStep), {}};
  for (int layer = 0; layer < kLayers; ++layer) {
    net.operators.push_back(
        {.reads = {{layer}, {layer + 1, -1}}, .writes = {{layer + 1}}, .is_sequential = true});
  }
  Schedule schedule(net, {block_steps == 1 ? Partition::kSingleOperators : Partition::kChains});
  schedule.set_window(block_steps, 2 * threads);
  const Idle idle;
  for ([[maybe_unused]] const auto iteration : state)
    run_threaded({schedule, idle, kSteps}, threads);
  state.counters["a cell"] =
      benchmark::Counter(kLayers * kSteps, benchmark::Counter::kIsIterationInvariantRate |
                                               benchmark::Counter::kInvert);
}
BENCHMARK(grid)->ArgNames({"threads", "block"})->ArgsProduct({{1, 2, 8}, {1, 32}})->UseRealTime();

}  // namespace
}  // namespace rondel::sched

BENCHMARK_MAIN();
