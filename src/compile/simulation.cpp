#include "compile/simulation.h"

#include <algorithm>
#include <deque>
#include <map>

#include "primitives/cost.h"
#include "sched/block_ring.h"

namespace rondel::runtime {
namespace {

class NoOperators final : public sched::OperatorRunner {
 public:
  void run(const sched::OpTask& /*task*/) const override {}
};

const sched::Schedule& schedule_of(const Program& program) {
  return program.arrangement().schedule;
}

template <class Visitor>
void for_each_kernel(const Program& program, int chain, const Visitor& visit) {
  for (const sched::Stage& stage : schedule_of(program).chains()[chain].stages)
    std::ranges::for_each(stage.ops, visit);
}

}  // namespace

Simulation::Simulation(const Program& root, const ops::Recorder& by_operator,
                       const ops::Recorder& by_task)
    : root_(root), by_operator_(by_operator), nets_(by_operator.operators.size()) {
  // On one thread, a net's tasks run by block and then by chain.
  for (const TaskTime& task : by_task.tasks) {
    NetTimes& net = nets_[task.net];
    net.operators_ns.resize(by_operator.operators[task.net].size());
    (task.op < 0 ? net.tasks_ns.emplace_back() : net.operators_ns[task.op]) = task.duration_ns;
  }
  add_net(root);
}

void Simulation::add_net(const Program& program) {
  const int index = by_operator_.net_of(program);
  NetTimes& net = nets_[index];
  const std::vector<OperatorTime>& times = by_operator_.operators[index];
  net.shares.resize(times.size());
  for_each_call(program.flat(), program.arrangement(), [&](int op, CallShare share) {
    share.sharing.parts = std::min(share.sharing.parts, program.arrangement().kernel_threads);
    net.shares[op] = share;
    if (const Program* inner = net_run_by(program, op)) add_net(*inner);
  });
  const auto chains = static_cast<int>(schedule_of(program).chains().size());
  for (int chain = 0; chain < chains && !net.tasks_ns.empty(); ++chain) {
    double whole_ns = 1e-3;
    double divided_ns = whole_ns;
    double meetings_ns = 0;
    for_each_kernel(program, chain, [&](int op) {
      whole_ns += times[op].total_ns;
      divided_ns += times[op].total_ns / net.shares[op].sharing.parts;
      meetings_ns += net.shares[op].meeting_ns * static_cast<double>(times[op].calls);
    });
    net.divided.push_back(divided_ns / whole_ns);
    net.meetings_ns.push_back(meetings_ns * chains / static_cast<double>(net.tasks_ns.size()));
  }
}

const Program* Simulation::net_run_by(const Program& program, int op) const {
  for (const auto& inner : program.compiled(op - program.flat().links.size()).nets) {
    const int net = by_operator_.net_of(*inner);
    if (net >= 0 && !nets_[net].tasks_ns.empty()) return inner.get();
  }
  return nullptr;
}

double Simulation::least_task_ns(const Program& program, int chain, Index block,
                                 bool in_parallel) const {
  const NetTimes& net = nets_[by_operator_.net_of(program)];
  if (program.steps() > 1)
    return net.tasks_ns[block * net.divided.size() + chain] *
           (in_parallel ? net.divided[chain] : 1);
  double total_ns = 0;
  for_each_kernel(program, chain, [&](int op) {
    const Program* inner = net_run_by(program, op);
    total_ns += inner != nullptr
                    ? span_ns(*inner, in_parallel)
                    : net.operators_ns[op] / (in_parallel ? net.shares[op].sharing.parts : 1);
  });
  return total_ns;
}

double Simulation::span_ns(const Program& program, bool in_parallel) const {
  const sched::Schedule& schedule = schedule_of(program);
  std::vector<double> ends(schedule.chains().size());
  std::vector<double> earlier_ends(ends.size());
  double last_ns = 0;
  for (Index block = 0; block * schedule.block_steps() < program.steps(); ++block) {
    std::swap(ends, earlier_ends);
    for (const sched::RNNNetOperator& chain : schedule.chain_graph()) {
      double start_ns = in_parallel ? 0 : last_ns;
      for (const sched::Edge& parent : chain.parents)
        start_ns = std::max(start_ns, (parent.recurrent ? earlier_ends : ends)[parent.op]);
      ends[chain.order] = start_ns + least_task_ns(program, chain.order, block, in_parallel);
      last_ns = std::max(last_ns, ends[chain.order]);
    }
  }
  return last_ns;
}

double Simulation::play_task(const Program& program, TaskTime task,
                             std::vector<TaskTime>& timeline) const {
  const NetTimes& net = nets_[task.net];
  double now_ns = task.start_ns;
  if (program.steps() > 1) {
    now_ns += least_task_ns(program, task.chain,
                            task.first_step / schedule_of(program).block_steps(), true) +
              net.meetings_ns[task.chain];
  } else {
    for_each_kernel(program, task.chain, [&](int op) {
      TaskTime part = task;
      part.op = op;
      part.start_ns = now_ns;
      const Program* inner = net_run_by(program, op);
      now_ns = inner != nullptr ? play(*inner, now_ns, task.thread, timeline)
                                : now_ns + net.operators_ns[op] / net.shares[op].sharing.parts +
                                      net.shares[op].meeting_ns;
      part.duration_ns = now_ns - part.start_ns;
      timeline.push_back(part);
    });
  }
  task.duration_ns = now_ns - task.start_ns;
  timeline.push_back(task);
  return now_ns;
}

double Simulation::play(const Program& program, double start_ns, int first_thread,
                        std::vector<TaskTime>& timeline) const {
  const Arrangement& arrangement = program.arrangement();
  const bool is_shared = arrangement.seats > 1;
  const NoOperators none;
  const sched::Run run{arrangement.schedule, none, program.steps()};
  std::deque<sched::TaskId> ready;
  const auto make_ready = [&](sched::TaskId task) { ready.push_back(task); };
  sched::BlockRing ring;
  ring.start(run, make_ready);

  std::multimap<double, std::pair<sched::TaskId, int>> running;  // By their ends, with their seats.
  std::vector<bool> busy(arrangement.seats, false);
  double now_ns = start_ns + (is_shared ? ops::cost::kWakeNs : 0);
  while (!ready.empty() || !running.empty()) {
    for (; !ready.empty() && running.size() < busy.size(); ready.pop_front()) {
      const sched::TaskId id = ready.front();
      const sched::OpTask task = run.task_for(id.chain, id.block, id.slot);
      int seat = task.op % arrangement.seats;  // Its home, if that is free.
      while (busy[seat]) seat = (seat + 1) % arrangement.seats;
      busy[seat] = true;

      const TaskTime time{.net = by_operator_.net_of(program),
                          .chain = task.op,
                          .thread = first_thread + seat * arrangement.kernel_threads,
                          .first_step = task.position(),
                          .steps = task.count,
                          .start_ns = now_ns + (is_shared ? ops::cost::kHandOverNs : 0)};
      running.emplace(play_task(program, time, timeline), std::pair(id, seat));
    }
    const auto first = running.extract(running.begin());
    now_ns = first.key();
    busy[first.mapped().second] = false;
    (void)ring.finish(first.mapped().first, make_ready);
  }
  return now_ns;
}

}  // namespace rondel::runtime
