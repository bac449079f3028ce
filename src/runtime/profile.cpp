// Session::profile() and Session::simulate().
#include "rondel/profile.h"

#include <algorithm>
#include <limits>

#include "base/fail.h"
#include "base/flush_denormals.h"
#include "rondel/session.h"
#include "runtime/engine.h"
#include "runtime/feeds.h"
#include "runtime/recorder.h"
#include "runtime/report.h"
#include "runtime/simulation.h"
#include "sched/pool.h"

namespace rondel {
namespace {

using ops::Recorder;

class Profiler {
 public:
  Profiler(const runtime::Engine& engine, const runtime::Plan& plan, const runtime::Inputs& inputs)
      : engine_(engine), plan_(plan), inputs_(inputs) {}

  [[nodiscard]] Profile run(int threads, bool is_simulated) const {
    const auto by_operator = fastest(Recorder::Mode::kOperators);
    const runtime::Simulation simulation(plan_.program, *by_operator,
                                         *fastest(Recorder::Mode::kTasks));
    Profile profile{runtime::report_on(plan_.program),
                    {},
                    simulation.work_ns(),
                    simulation.critical_path_ns(),
                    threads,
                    is_simulated,
                    0,
                    {}};
    add_operators(*by_operator, profile);
    if (is_simulated) {
      profile.run_ns = simulation.play(profile.tasks);
    } else {
      profile.tasks = std::move(fastest(Recorder::Mode::kTimeline)->tasks);
    }
    // An enclosing task comes before those inside it.
    std::ranges::sort(profile.tasks, {},
                      [](const TaskTime& t) { return std::tuple(t.start_ns, t.net, t.op); });
    const double origin_ns = is_simulated || profile.tasks.empty() ? 0 : profile.tasks[0].start_ns;
    for (TaskTime& task : profile.tasks) {
      task.start_ns -= origin_ns;
      profile.run_ns = std::max(profile.run_ns, task.start_ns + task.duration_ns);
    }
    return profile;
  }

 private:
  // The first run warms the caches, and any one may be disturbed.
  [[nodiscard]] std::unique_ptr<Recorder> fastest(Recorder::Mode mode) const {
    std::unique_ptr<Recorder> best;
    auto least = std::chrono::steady_clock::duration::max();
    for (int round = 0; round < 3; ++round) {
      auto recorder = std::make_unique<Recorder>(plan_.program, mode);
      const ops::RunContext context{.recorder = recorder.get()};
      const auto start = std::chrono::steady_clock::now();
      (void)engine_.execute(plan_, inputs_, &context);
      if (const auto taken = std::chrono::steady_clock::now() - start; taken < least) {
        least = taken;
        best = std::move(recorder);
      }
    }
    return best;
  }

  static void add_operators(const Recorder& recorder, Profile& profile) {
    for (const std::vector<OperatorTime>& net : recorder.operators) {
      for (OperatorTime time : net) {
        const OperatorReport& op = profile.plan.nets[time.net].operators[time.op];
        if (time.calls == 0 || op.is_link) continue;
        for (const int inner : op.nets) {
          for (const OperatorTime& part : recorder.operators[inner]) time.total_ns -= part.total_ns;
        }
        profile.operators.push_back(time);
      }
    }
  }

  const runtime::Engine& engine_;
  const runtime::Plan& plan_;
  const runtime::Inputs& inputs_;
};

}  // namespace

Profile Session::profile(const NamedTensors& feeds) const {
  const runtime::Inputs inputs = runtime::bind_feeds(engine_->model(), feeds);
  runtime::PlanRequest request{inputs};
  return Profiler(*engine_, *engine_->resolve(request), inputs).run(threads(), false);
}

Profile Session::simulate(const NamedTensors& feeds, int cores) const {
  if (cores < 1 || cores > sched::kMaxThreads)
    fail(ErrorCode::kInvalidArgument, "expected 1 to {} cores, got {}", sched::kMaxThreads, cores);
  const runtime::Inputs inputs = runtime::bind_feeds(engine_->model(), feeds);
  runtime::PlanRequest request{inputs};
  (void)engine_->resolve(request);  // For the probes' answers.
  ops::Target target = engine_->target();
  target.threads = engine_->preferences().strategy == Strategy::kSerial ? 1 : cores;
  const FlushDenormals mode;
  const auto plan = runtime::make_plan(engine_->model(), request, target, engine_->preferences());
  return Profiler(*engine_, *plan, inputs).run(target.threads, true);
}

}  // namespace rondel
