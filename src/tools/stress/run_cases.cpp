#include <fmt/core.h>
#include <malloc.h>

#include <chrono>
#include <cstdlib>
#include <thread>
#include <utility>

#include "tools/stress/delays.h"
#include "tools/stress/shared_status.h"

namespace rondel::stress {
namespace {

using Clock = std::chrono::steady_clock;

// It counts its own ticks rather than read a clock, so a suspended machine is no hang.
void watch_for_hangs(const std::stop_token& stop, double hang_seconds, SharedStatus& status) {
  constexpr std::chrono::duration<double> kTick{0.05};
  std::int64_t last_progress = -1;
  for (int idle_ticks = 0; !stop.stop_requested(); std::this_thread::sleep_for(kTick)) {
    std::int64_t progress = tasks_so_far();
    // Relaxed: only counts.
    for (const SharedStatus::Row& row : status.rows)
      progress +=
          row.cases.load(std::memory_order_relaxed) + row.checks.load(std::memory_order_relaxed);
    idle_ticks = progress == std::exchange(last_progress, progress) ? idle_ticks + 1 : 0;
    if (idle_ticks * kTick.count() < hang_seconds) continue;
    // First without the dump, which reads the stuck runs unbidden and so may itself be stopped.
    const std::string cause = fmt::format("a hang: no task started in {} s", hang_seconds);
    status.fault.set(cause);
    status.fault.set(cause + "\n" + dump_scheduler());
    std::_Exit(1);
  }
}

void run_case(const Options& options, int scenario, const UserModel* model, SharedStatus& status) {
  SharedStatus::Row& row = status.rows[scenario];
  const std::int64_t number = options.only_case.value_or(row.cases);
  status.case_number = number;
  status.scenario = scenario;
  // By name, so that a new scenario leaves the others' cases as they are.
  std::uint64_t seed = mix(mix(options.seed, 0), number);
  for (const char letter : kScenarios[scenario].name) seed = mix(seed, letter);
  // A replay tries the case's own delays every other time, and new ones in between.
  choose_delays(options.only_case && row.cases % 2 == 1 ? mix(seed, row.cases) : ~seed);
  Trial trial(number, seed, model, row.checks);
  const auto start = Clock::now();
  const std::int64_t tasks_before = tasks_so_far();
  kScenarios[scenario].run(trial);
  row.tasks += tasks_so_far() - tasks_before;
  row.nanoseconds += std::chrono::nanoseconds(Clock::now() - start).count();
  ++row.cases;
  status.scenario = -1;
}

}  // namespace

int run_cases(const Options& options, std::vector<int> scenarios, SharedStatus& status) {
  // Left to adapt, this lets each thread's heap keep up to 64 MiB that malloc_trim() cannot reach.
  mallopt(M_TRIM_THRESHOLD, 128 << 10);  // NOLINT(concurrency-mt-unsafe): no thread has started.
  install_inspector();
  std::optional<UserModel> model;
  try {
    if (options.load_model) model = options.load_model();
  } catch (const std::exception& error) {
    status.refusal.set(error.what());
    return 1;
  }
  const std::jthread watchdog(watch_for_hangs, options.hang_seconds, std::ref(status));
  const auto end = Clock::now() + std::chrono::duration<double>(options.seconds);
  while (!scenarios.empty() && !status.stop) {
    // The scenarios share the time equally.
    const int next = std::ranges::min(
        scenarios, {}, [&](int scenario) { return status.rows[scenario].nanoseconds.load(); });
    if (status.rows[next].cases > 0 && Clock::now() >= end) break;
    try {
      run_case(options, next, model ? &*model : nullptr, status);
      // Or what is resident would follow the largest case so far, rather than what is in use.
      if (status.rows[next].cases % 16 == 0) malloc_trim(0);
    } catch (const Skip& reason) {
      status.rows[next].skipped.set(reason.what());
      status.scenario = -1;
      std::erase(scenarios, next);
    } catch (const std::exception& error) {
      status.fault.set(error.what());
      return 1;
    }
  }
  return 0;
}

}  // namespace rondel::stress
