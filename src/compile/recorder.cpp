#include "compile/recorder.h"

#include <algorithm>

#include "base/fail.h"
#include "compile/program.h"

namespace rondel::ops {

Recorder::Recorder(const runtime::Program& root, Mode mode) : mode_(mode) {
  add_net(root, true);
  if (expected_tasks_ > kMostProfiledTasks) {
    fail(ErrorCode::kLimitExceeded, "expected a run of at most {} tasks to profile, got {}",
         kMostProfiledTasks, expected_tasks_);
  }
  tasks.reserve(expected_tasks_);
  origin_ = std::chrono::steady_clock::now();
}

void Recorder::add_net(const runtime::Program& program, bool is_timed) {
  const auto net = static_cast<int>(operators.size());
  const sched::Schedule& schedule = program.arrangement().schedule;
  const Index steps = program.steps();
  std::vector<OperatorTime>& own = operators.emplace_back();
  for (const sched::RNNNetOperator& op : schedule.operators()) own.push_back({net, op.order});
  std::vector<int>& chain_of = chain_of_.emplace_back(own.size());
  for (int chain = 0; chain < std::ssize(schedule.chains()); ++chain) {
    for (const sched::Stage& stage : schedule.chains()[chain].stages)
      stage.for_each_operator([&](int op) { chain_of[op] = chain; });
  }
  if (is_timed) {
    nets_[&program] = net;
    expected_tasks_ += ceil_div(steps, schedule.block_steps()) * std::ssize(schedule.chains()) +
                       (steps == 1 ? std::ssize(own) : 0);
  }
  for (std::size_t op = 0; op < program.flat().ops.size(); ++op) {
    for (const auto& inner : program.compiled(op).nets) add_net(*inner, is_timed && steps == 1);
  }
}

int Recorder::net_of(const runtime::Program& program) const noexcept {
  const auto found = nets_.find(&program);
  return found == nets_.end() ? -1 : found->second;
}

double Recorder::now_ns() const noexcept {
  return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - origin_)
      .count();
}

void Recorder::add_task(TaskTime task, FunctionRef<void()> work) {
  task.start_ns = now_ns();
  work();
  task.duration_ns = now_ns() - task.start_ns;
  const std::lock_guard lock(mutex_);
  const std::thread::id self = std::this_thread::get_id();
  task.thread = static_cast<int>(std::ranges::find(threads_, self) - threads_.begin());
  if (task.thread == std::ssize(threads_)) threads_.push_back(self);
  tasks.push_back(task);
}

void Recorder::time_task(int net, const sched::OpTask& task, FunctionRef<void()> work) {
  if (times_each_call()) return work();
  add_task({.net = net, .chain = task.op, .first_step = task.position(), .steps = task.count},
           work);
}

void Recorder::time_operator(int net, const sched::OpTask& task, FunctionRef<void()> work) {
  if (!times_each_call())
    return add_task({.net = net, .chain = chain_of_[net][task.op], .op = task.op, .steps = 1},
                    work);
  const double start_ns = now_ns();
  work();
  OperatorTime& time = operators[net][task.op];
  time.total_ns += now_ns() - start_ns;
  ++time.calls;
}

}  // namespace rondel::ops
