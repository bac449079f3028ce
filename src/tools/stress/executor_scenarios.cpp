#include <fmt/core.h>

#include <array>
#include <thread>

#include "sched/pool.h"
#include "sched/threaded_executor.h"
#include "tools/stress/delays.h"
#include "tools/stress/hashing_net.h"
#include "tools/stress/scenarios.h"

namespace rondel::stress {
namespace {

using std::chrono::microseconds;

// A way to run a net.
struct Way {
  int threads = 0;  // 0 stands for run_blocks().
  sched::ChainPolicy policy{};
  int block_steps = 1;
  int window_blocks = 1;
  int async_one_in = 0;
  HashingRunner::Pace pace{};
};

Way random_way(Rng& rng) {
  return {.threads = random_threads(rng),
          .policy = {rng.among({Partition::kChains, Partition::kChains, Partition::kGroups,
                                Partition::kSingleOperators}),
                     rng.among({0.0, 8.0}), rng.one_in(2), rng.one_in(10)},
          .block_steps = rng.pick(1, 9),
          .window_blocks = rng.pick(1, 6),
          .async_one_in = rng.one_in(5) ? 3 : 0};
}

// A net, and what the serial executor makes of it.
class NetCase {
 public:
  NetCase(Trial& trial, const HashingNet::Size& size, Index steps)
      : trial_(trial),
        net_(trial.rng, size),
        steps_(steps),
        direction_(trial.rng.among({sched::Direction::kForward, sched::Direction::kBackward})) {
    // Its rings are longer than any other way's, so it also shows that those are long enough.
    const HashingRunner reference(net_, steps, 2 * sched::Schedule::kMaxExtent, {});
    sched::run_serial({sched::Schedule(net_.spec, {}), reference, steps, direction_});
    serial_ = reference.results();
  }

  void check(const Way& way) const {
    sched::NetSpec spec = net_.spec;
    for (sched::OperatorSpec& op : spec.operators)
      op.is_async = way.async_one_in > 0 && !op.is_link && trial_.rng.one_in(way.async_one_in);
    sched::Schedule schedule(spec, way.policy);
    schedule.set_window(std::min(way.block_steps, schedule.longest_block()), way.window_blocks);
    const HashingRunner runner(net_, steps_, schedule.ring_rows(HashingNet::kSpan), way.pace);
    const sched::Run run{schedule, runner, steps_, direction_};
    way.threads == 0 ? sched::run_blocks(run) : sched::run_threaded(run, way.threads);
    trial_.expect_same(
        runner.results() == serial_,
        fmt::format("{} steps of {} chains on {} threads, in blocks of {} with {} in flight",
                    steps_, schedule.chains().size(), way.threads, schedule.block_steps(),
                    way.window_blocks));
  }

 private:
  Trial& trial_;
  HashingNet net_;
  Index steps_;
  sched::Direction direction_;
  std::vector<std::vector<std::uint64_t>> serial_;
};

}  // namespace

void stress_nets(Trial& trial) {
  Rng& rng = trial.rng;
  const HashingNet::Size size{rng.pick(1, 9), rng.pick(0, 10)};
  const NetCase net(trial, size, rng.pick(0, rng.among({4, 40, 40, 400})));
  for (int round = 0; round < 5; ++round) {
    Way way = random_way(rng);
    if (round == 0) way.threads = 0;
    net.check(way);
  }
}

// Hundreds of tasks are ready at once, where a queue starts with room for 64.
void stress_queues(Trial& trial) {
  Rng& rng = trial.rng;
  const HashingNet::Size size{rng.pick(20, 60), rng.pick(10, 80)};
  const NetCase net(trial, size, rng.pick(30, 120));
  Way way = random_way(rng);
  way.threads = static_cast<int>(trial.number % sched::kMaxThreads) + 1;
  way.policy = {Partition::kSingleOperators};
  way.window_blocks = rng.pick(8, 64);
  // A thread keeps its queues from run to run, so only a new one has small ones.
  trial.on_threads(1, [&](Rng& /*own*/) { net.check(way); });
}

// Operators, completions and the gaps between runs take about as long as a thread stays awake.
void stress_sleep(Trial& trial) {
  Rng& rng = trial.rng;
  const HashingNet::Size size{rng.pick(1, 3), rng.pick(1, 4)};
  const NetCase net(trial, size, rng.pick(1, 6));
  if (!rng.one_in(3)) delay_always_at(sched::RacyPoint::kFallAsleep);
  for (int round = 0; round < 4; ++round) {
    Way way = random_way(rng);
    way.threads = rng.pick(1, 4);
    way.async_one_in = rng.among({0, 1, 3});
    way.pace = {rng.pick(1, 6), microseconds(rng.pick(300, 900))};
    net.check(way);
    std::this_thread::sleep_for(microseconds(rng.pick(0, 600)));
  }
}

// The cases go round the powers of ten, each first exactly and then with lengths below it.
void stress_lengths(Trial& trial) {
  constexpr std::array kLongest{0, 1, 10, 100, 1'000, 10'000, 100'000, 1'000'000};
  Rng& rng = trial.rng;
  const int longest = kLongest[trial.number % kLongest.size()];
  const bool exact = trial.number / kLongest.size() % 2 == 0;
  const int steps = exact ? longest : rng.pick(longest / 10, longest);
  const NetCase net(trial, {rng.pick(1, 3), rng.pick(1, 5), true}, steps);
  Way way = random_way(rng);
  way.block_steps = rng.among({1, 2, 7, 64, 256});
  way.window_blocks = rng.pick(1, 32);
  if (steps > 10'000) way.async_one_in = 0;  // Each of those costs tens of microseconds.
  // Under ThreadSanitizer a block costs more with every thread that polls, and a million blocks on
  // 60 threads take many minutes.
  constexpr int kMaxBlocks = 150'000;
  if (steps / way.block_steps > kMaxBlocks) way.block_steps = 7;
  const auto blocks = static_cast<int>(steps / way.block_steps) + 1;
  way.threads = std::min(way.threads, std::max(3, kMaxBlocks / blocks));
  net.check(way);
}

}  // namespace rondel::stress
