// Session::profile() and Session::simulate().
#include "rondel/profile.h"

#include <algorithm>
#include <limits>

#include "base/fail.h"
#include "base/flush_denormals.h"
#include "compile/recorder.h"
#include "compile/report.h"
#include "compile/simulation.h"
#include "rondel/session.h"
#include "sched/pool.h"
#include "session/engine.h"
#include "session/feeds.h"

namespace rondel {
namespace {

using ops::Recorder;

// The first run warms the caches, and any one may be disturbed.
constexpr int kProfiledRounds = 3;

using ProfileClock = std::chrono::steady_clock;

class Profiler {
 public:
  Profiler(const runtime::Engine& engine, const NamedTensors& feeds)
      : engine_(engine),
        arguments_(runtime::bind_feeds(engine.model(), feeds)),
        runner_(engine.target().threads) {
    for (int round = 0; round < kProfiledRounds; ++round) {
      const ProfileClock::time_point start = ProfileClock::now();
      plan_ = engine.planner().resolve(
          request_.emplace(runtime::PlanRequest{arguments_, &engine.model()}), runner_);
      const std::chrono::duration<double, std::nano> taken = ProfileClock::now() - start;
      probes_ns_ = request_->answers.empty() ? 0 : std::min(probes_ns_, taken.count());
    }
  }

  void plan_for(int threads) {
    ops::Target target = engine_.target();
    target.threads = threads;
    const FlushDenormals mode;
    runtime::Plan plan = *runtime::bind_plan(
        runtime::make_plan(request_.value(), target, engine_.planner().preferences()),
        plan_->lengths, target.limits);
    plan.loop_results = plan_->loop_results;
    plan_ = std::make_shared<const runtime::Plan>(std::move(plan));
  }

  [[nodiscard]] Profile run(int threads, bool is_simulated) const {
    const auto by_operator = fastest(Recorder::Mode::kOperators);
    const runtime::Simulation simulation(plan_->program, *by_operator,
                                         *fastest(Recorder::Mode::kTasks));
    Profile profile{runtime::report_on(*plan_),
                    {},
                    probes_ns_ + simulation.work_ns(),
                    probes_ns_ + simulation.critical_path_ns(),
                    probes_ns_,
                    threads,
                    is_simulated,
                    0,
                    {}};
    add_operators(*by_operator, profile);
    if (is_simulated) {
      profile.run_ns = probes_ns_ + simulation.play(profile.tasks);
    } else {
      profile.tasks = std::move(fastest(Recorder::Mode::kTimeline)->tasks);
    }
    // An enclosing task comes before those inside it.
    std::ranges::sort(profile.tasks, {},
                      [](const TaskTime& t) { return std::tuple(t.start_ns, t.net, t.op); });
    const double origin_ns = is_simulated || profile.tasks.empty() ? 0 : profile.tasks[0].start_ns;
    for (TaskTime& task : profile.tasks) {
      task.start_ns += probes_ns_ - origin_ns;
      profile.run_ns = std::max(profile.run_ns, task.start_ns + task.duration_ns);
    }
    return profile;
  }

 private:
  [[nodiscard]] std::unique_ptr<Recorder> fastest(Recorder::Mode mode) const {
    std::unique_ptr<Recorder> best;
    auto least = ProfileClock::duration::max();
    for (int round = 0; round < kProfiledRounds; ++round) {
      auto recorder = std::make_unique<Recorder>(plan_->program, mode);
      const ops::RunContext context{.recorder = recorder.get()};
      const auto start = ProfileClock::now();
      (void)runner_.run_to_tensors(*plan_, arguments_, &context);
      if (const auto taken = ProfileClock::now() - start; taken < least) {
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
  runtime::Arguments arguments_;
  mutable runtime::PlanRunner runner_;
  std::optional<runtime::PlanRequest> request_;
  std::shared_ptr<const runtime::Plan> plan_;
  double probes_ns_ = std::numeric_limits<double>::infinity();
};

}  // namespace

Profile Session::profile(const NamedTensors& feeds) const {
  return Profiler(*engine(), feeds).run(threads(), false);
}

Profile Session::simulate(const NamedTensors& feeds, int cores) const {
  if (cores < 1 || cores > sched::kMaxThreads)
    fail(ErrorCode::kInvalidArgument, "expected 1 to {} cores, got {}", sched::kMaxThreads, cores);
  const int threads = engine()->planner().preferences().strategy == Strategy::kSerial ? 1 : cores;
  Profiler profiler(*engine(), feeds);
  profiler.plan_for(threads);
  return profiler.run(threads, true);
}

}  // namespace rondel
