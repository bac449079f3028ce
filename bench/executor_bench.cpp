// What scheduling costs, on a grid of 8 layers by 1,000 timesteps of empty operators. Each cell
// waits for the layer below and for its own layer's previous step.
#include <benchmark/benchmark.h>
#include <oneapi/tbb/flow_graph.h>
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/task_arena.h>

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "sched/threaded_executor.h"

namespace rondel::sched {
namespace {

constexpr int kLayers = 8;
constexpr int kSteps = 1000;
constexpr int kCells = kLayers * kSteps;

void count_cells(benchmark::State& state) {
  state.counters["a cell"] = benchmark::Counter(
      kCells, benchmark::Counter::kIsIterationInvariantRate | benchmark::Counter::kInvert);
}

class Idle final : public OperatorRunner {
 public:
  void run(const OpTask& /*task*/) const override {}
};

// With a block of 1 every cell is a task. Otherwise chains and time blocks are on.
void rondel_grid(benchmark::State& state) {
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
  count_cells(state);
}

// The graph is built once, outside the timing.
void tbb_flow_graph(benchmark::State& state) {
  namespace flow = tbb::flow;
  const auto threads = static_cast<int>(state.range(0));
  const tbb::global_control limit(tbb::global_control::max_allowed_parallelism, threads);
  tbb::task_arena(threads).execute([&] {
    flow::graph graph;
    std::deque<flow::continue_node<flow::continue_msg>> cells;
    for (int cell = 0; cell < kCells; ++cell) {
      cells.emplace_back(graph, [](flow::continue_msg) {});
      if (cell % kLayers > 0) flow::make_edge(cells[cell - 1], cells[cell]);
      if (cell >= kLayers) flow::make_edge(cells[cell - kLayers], cells[cell]);
    }
    for ([[maybe_unused]] const auto iteration : state) {
      cells[0].try_put({});
      graph.wait_for_all();
    }
  });
  count_cells(state);
}

// One queue and a counter for each cell, under one mutex. The caller works too.
class MutexQueue {
 public:
  explicit MutexQueue(int threads) {
    for (int i = 1; i < threads; ++i) workers_.emplace_back([this] { work_until(stopping_); });
  }

  ~MutexQueue() {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
    changed_.notify_all();
  }

  void run() {
    {
      const std::lock_guard lock(mutex_);
      for (int cell = 0; cell < kCells; ++cell)
        waiting_[cell] = (cell % kLayers > 0) + (cell >= kLayers);
      finished_ = false;
      ready_.push_back(0);
    }
    work_until(finished_);
  }

 private:
  void work_until(const bool& done) {
    for (std::unique_lock lock(mutex_);;) {
      changed_.wait(lock, [&] { return done || !ready_.empty(); });
      if (done) return;
      int cell = ready_.front();
      ready_.pop_front();
      lock.unlock();
      benchmark::DoNotOptimize(cell);
      lock.lock();
      if ((cell + 1) % kLayers > 0) release(cell + 1);
      if (cell + kLayers < kCells) release(cell + kLayers);
      if (cell + 1 < kCells) continue;
      finished_ = true;
      changed_.notify_all();
    }
  }

  void release(int cell) {
    if (--waiting_[cell] > 0) return;
    ready_.push_back(cell);
    changed_.notify_one();
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<int> ready_;
  std::vector<int> waiting_ = std::vector<int>(kCells);
  bool finished_ = false;
  bool stopping_ = false;
  std::vector<std::jthread> workers_;  // Last, so that they are joined first.
};

void mutex_queue(benchmark::State& state) {
  MutexQueue queue(static_cast<int>(state.range(0)));
  for ([[maybe_unused]] const auto iteration : state) queue.run();
  count_cells(state);
}

BENCHMARK(rondel_grid)
    ->ArgNames({"threads", "block"})
    ->ArgsProduct({{1, 2, 8}, {1, 32}})
    ->UseRealTime();
BENCHMARK(tbb_flow_graph)->ArgName("threads")->Arg(1)->Arg(2)->Arg(8)->UseRealTime();
BENCHMARK(mutex_queue)->ArgName("threads")->Arg(1)->Arg(2)->Arg(8)->UseRealTime();

}  // namespace
}  // namespace rondel::sched

BENCHMARK_MAIN();
