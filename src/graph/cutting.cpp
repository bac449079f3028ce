#include "rondel/cutting.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "graph/readiness.h"

namespace rondel {
namespace {

constexpr int kNoGroup = -1;

std::vector<CutGroup> grow_groups(const DependencyGraph& graph,
                                  const std::function<bool(OperatorId)>& supports) {
  graph::Readiness readiness(graph);
  std::array<std::vector<OperatorId>, 2> ready;  // Unsupported, then supported.
  const auto add = [&](OperatorId op) { ready[supports(op) ? 1 : 0].push_back(op); };
  std::ranges::for_each(graph.root_operators(), add);
  std::vector<CutGroup> groups;
  for (int side = 0; !ready[0].empty() || !ready[1].empty(); side = 1 - side) {
    std::vector<OperatorId>& round = ready[side];
    for (std::size_t taken = 0; taken < round.size();) readiness.take(round[taken++], add);
    if (side == 1 && !round.empty()) groups.push_back({round, {}, {}});
    round.clear();
  }
  return groups;
}

class Cutter {
 public:
  Cutter(const DependencyGraph& graph, std::span<const TensorId> results,
         std::vector<CutGroup> groups)
      : graph_(graph),
        groups_(std::move(groups)),
        group_of_(graph.operator_id_limit(), kNoGroup),
        is_result_(graph.tensor_id_limit(), false) {
    for (const TensorId tensor : results) {
      (void)graph.producers(tensor);
      is_result_[tensor] = true;
    }
    for (int group = 0; group < std::ssize(groups_); ++group) {
      for (const OperatorId op : groups_[group].operators) group_of_[op] = group;
    }
    for (const TensorId tensor : graph.tensors()) add_to_boundaries(tensor);
  }

  void convert_groups(const std::function<void(CutGroup&)>& convert) {
    for (CutGroup& group : groups_) {
      const CutGroup before = group;
      convert(group);
      std::ranges::sort(group.inputs);
      std::ranges::sort(group.outputs);
      const auto is_kept_or_unused = [&](TensorId tensor) {
        return std::ranges::binary_search(group.outputs, tensor) ||
               (graph_.is_sink(tensor) && !is_result_[tensor]);
      };
      if (group.operators != before.operators ||
          !std::ranges::includes(before.inputs, group.inputs) ||
          !std::ranges::includes(before.outputs, group.outputs) ||
          !std::ranges::all_of(before.outputs, is_kept_or_unused)) {
        fail(ErrorCode::kInvalidArgument,
             "the converter of the group that starts at operator {} may only drop inputs, or "
             "outputs that nothing needs",
             before.operators[0]);
      }
    }
  }

  Cut finish() && {
    // A group stands where its first operator stood, which may be too early for its inputs.
    std::vector<CutOperator> listed;
    for (const OperatorId op : graph_.operators()) {
      const int group = group_of_[op];
      if (group == kNoGroup) listed.push_back({false, op});
      if (group != kNoGroup && groups_[group].operators[0] == op) listed.push_back({true, group});
    }
    Cut cut;
    for (const OperatorId position : build(listed).restore_order({}))
      cut.operators.push_back(listed[position]);
    cut.graph = build(cut.operators);
    for (const TensorId tensor : cut.graph.tensors()) {
      const bool stood_alone = graph_.is_source(tensor) && graph_.is_sink(tensor);
      if (cut.graph.is_source(tensor) && cut.graph.is_sink(tensor) && !stood_alone &&
          !is_result_[tensor]) {
        cut.graph.remove_tensor(tensor);
      }
    }
    cut.groups = std::move(groups_);
    return cut;
  }

 private:
  // The one group that all of `ops` are in, or else kNoGroup.
  [[nodiscard]] int common_group(std::span<const OperatorId> ops) const {
    const auto with_first = [&](OperatorId op) { return group_of_[op] == group_of_[ops[0]]; };
    return !ops.empty() && std::ranges::all_of(ops, with_first) ? group_of_[ops[0]] : kNoGroup;
  }

  void add_to_boundaries(TensorId tensor) {
    const auto add = [&](OperatorId op, int inside, std::vector<TensorId> CutGroup::*side) {
      if (group_of_[op] == kNoGroup || group_of_[op] == inside) return;
      std::vector<TensorId>& list = groups_[group_of_[op]].*side;
      if (list.empty() || list.back() != tensor) list.push_back(tensor);
    };
    const std::span<const OperatorId> producers = graph_.producers(tensor);
    const int writer = common_group(producers);
    if (writer == kNoGroup && producers.size() > 1 &&
        std::ranges::any_of(producers, [&](OperatorId op) { return group_of_[op] != kNoGroup; })) {
      fail(ErrorCode::kInvalidArgument, "tensor {} would have producers on both sides of a cut",
           tensor);
    }
    for (const OperatorId op : graph_.consumers(tensor)) add(op, writer, &CutGroup::inputs);
    const int reader = is_result_[tensor] ? kNoGroup : common_group(graph_.consumers(tensor));
    for (const OperatorId op : producers) add(op, reader, &CutGroup::outputs);
  }

  [[nodiscard]] DependencyGraph build(const std::vector<CutOperator>& operators) const {
    std::vector<OperatorPack> packs;
    packs.reserve(operators.size());
    const auto copy = [](std::span<const TensorId> ids) {
      return std::vector(ids.begin(), ids.end());
    };
    for (const auto& [is_group, i] : operators) {
      packs.push_back(is_group ? OperatorPack{0, groups_[i].inputs, groups_[i].outputs}
                               : OperatorPack{0, copy(graph_.inputs(i)), copy(graph_.outputs(i))});
    }
    return {graph_.tensor_id_limit(), std::move(packs)};
  }

  const DependencyGraph& graph_;
  std::vector<CutGroup> groups_;
  std::vector<int> group_of_;
  std::vector<bool> is_result_;
};

}  // namespace

Cut cut_graph(const DependencyGraph& graph, std::span<const TensorId> results,
              const std::function<bool(OperatorId)>& supports,
              const std::function<void(CutGroup&)>& convert) {
  Cutter cutter(graph, results, grow_groups(graph, supports));
  cutter.convert_groups(convert);
  return std::move(cutter).finish();
}

}  // namespace rondel
