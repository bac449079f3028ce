#include "compile/report.h"

#include <fmt/core.h>

#include "compile/accelerator.h"
#include "graph/drawing.h"

namespace rondel {
namespace runtime {
namespace {

std::vector<EdgeReport> dependents_of(const sched::RNNNetOperator& op) {
  std::vector<EdgeReport> edges;
  edges.reserve(op.dependents.size());
  for (const sched::Edge& edge : op.dependents) edges.push_back({edge.op, edge.recurrent});
  return edges;
}

void record_sharing(NetReport& net, const Program& program) {
  const Arrangement& arrangement = program.arrangement();
  net.task_threads = arrangement.seats;
  net.kernel_threads = arrangement.kernel_threads;
  for_each_call(program.flat(), arrangement, [&](int op, const CallShare& share) {
    Annotation& annotation = net.operators[op].annotation;
    if (annotation.scheme != Scheme::kNone || share.sharing.parts == 1) return;
    annotation.scheme = share.sharing.scheme;
    annotation.count = share.sharing.parts;
  });
}

int add_net(PlanReport& report, const Program& program) {
  const int index = static_cast<int>(report.nets.size());
  report.nets.emplace_back();
  const sched::Schedule& schedule = program.arrangement().schedule;
  NetReport net{program.steps(),
                program.runs_backwards(),
                schedule.block_steps(),
                schedule.window_blocks(),
                program.arrangement().reason,
                program.arena_bytes(),
                {},
                {}};
  for (const ir::Node& node : program.net().body.nodes) {
    if (const auto* part = node.as<DevicePart>()) report.device_parts.push_back(part->report());
  }
  const FlatNet& flat = program.flat();
  for (const sched::RNNNetOperator& op : schedule.operators()) {
    const sched::OperatorSpec& spec = schedule.net().operators[op.order];
    OperatorReport own{spec.name,           {},          dependents_of(op), op.dynamic_inputs,
                       op.recurrent_inputs, op.frontier, op.link_op,        op.has_timestep,
                       spec.is_async,       {}};
    if (!op.link_op) {
      const FlatOp& source = flat.ops[op.order - flat.links.size()];
      if (source.annotation) own.annotation = *source.annotation;
      for (const auto& inner : program.compiled(op.order - flat.links.size()).nets)
        own.nets.push_back(add_net(report, *inner));
    }
    net.operators.push_back(std::move(own));
  }
  for (const sched::RNNNetOperator& chain : schedule.chain_graph()) {
    ChainReport& own = net.chains.emplace_back(ChainReport{{}, dependents_of(chain)});
    for (const sched::Stage& stage : schedule.chains()[chain.order].stages) {
      stage.for_each_operator([&](int op) { own.operators.push_back(op); });
    }
  }
  record_sharing(net, program);
  report.nets[index] = std::move(net);
  return index;
}

}  // namespace

PlanReport report_on(const Plan& plan) {
  PlanReport report;
  add_net(report, plan.program);
  report.pinned_lengths = plan.source->pins;
  return report;
}

}  // namespace runtime

std::string PlanReport::to_dot() const {
  graph::Drawing drawing;
  std::vector<int> first_box{0};
  for (const NetReport& net : nets)
    first_box.push_back(first_box.back() + static_cast<int>(net.operators.size()));
  for (std::size_t n = 0; n < nets.size(); ++n) {
    for (int position = 0; const OperatorReport& op : nets[n].operators) {
      const int box = first_box[n] + position;
      std::vector<std::string>& clusters =
          drawing.add_box(op.name, position++, op.annotation).clusters;
      if (n > 0)
        clusters.insert(clusters.begin(), fmt::format("net {}: {} steps", n, nets[n].steps));
      for (const EdgeReport& edge : op.dependents)
        drawing.arrows.push_back({box, first_box[n] + edge.to, edge.recurrent});
      for (const int inner : op.nets) {
        if (!nets.at(inner).operators.empty()) drawing.arrows.push_back({box, first_box[inner]});
      }
    }
  }
  return drawing.to_dot();
}

}  // namespace rondel
