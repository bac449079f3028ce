#include "rondel/partition.h"

#include <algorithm>
#include <array>

#include "base/fail.h"

namespace rondel {
namespace {

using Lists = std::vector<std::vector<int>>;

void sort_unique(std::vector<int>& list) {
  std::ranges::sort(list);
  list.erase(std::unique(list.begin(), list.end()), list.end());
}

Lists parents_of(std::span<const OperatorNode> operators) {
  Lists parents;
  for (const OperatorNode& op : operators) {
    for (const int parent : op.parents) {
      if (parent < 0 || parent >= std::ssize(parents)) {
        fail(ErrorCode::kInvalidArgument, "operator {}: expected a parent listed before it, got {}",
             parents.size(), parent);
      }
    }
    sort_unique(parents.emplace_back(op.parents));
  }
  return parents;
}

Lists inverse_of(const Lists& parents) {
  Lists children(parents.size());
  for (int op = 0; op < std::ssize(parents); ++op) {
    for (const int parent : parents[op]) children[parent].push_back(op);
  }
  return children;
}

// Drops an edge whose source is further back on the depth-first path that first reaches its target.
// That is not a full transitive reduction, but takes one pass.
Lists without_shortcuts(Lists parents) {
  const Lists children = inverse_of(parents);
  std::vector<bool> seen(parents.size(), false);
  std::vector<bool> on_path(parents.size(), false);
  std::vector<std::pair<int, std::size_t>> path;
  const auto enter = [&](int op, int from) {
    if (seen[op]) return;
    std::erase_if(parents[op], [&](int parent) { return parent != from && on_path[parent]; });
    seen[op] = on_path[op] = true;
    path.emplace_back(op, 0);
  };
  for (int root = 0; root < std::ssize(parents); ++root) {
    for (enter(root, -1); !path.empty();) {
      const int op = path.back().first;
      if (const std::size_t next = path.back().second++; next < children[op].size()) {
        enter(children[op][next], op);
      } else {
        on_path[op] = false;
        path.pop_back();
      }
    }
  }
  return parents;
}

Lists make_chains(std::span<const OperatorNode> operators, const Lists& parents) {
  const Lists children = inverse_of(parents);
  Lists chains;
  std::vector<std::size_t> chain_of(operators.size());
  for (int op = 0; op < std::ssize(operators); ++op) {
    const int parent = parents[op].size() == 1 ? parents[op][0] : -1;
    const bool extends = parent >= 0 && children[op].size() <= 1 && children[parent].size() == 1 &&
                         !operators[parent].is_async &&
                         operators[parent].device == operators[op].device;
    chain_of[op] = extends ? chain_of[parent] : chains.size();
    (extends ? chains[chain_of[op]] : chains.emplace_back()).push_back(op);
  }
  return chains;
}

Lists make_groups(std::span<const OperatorNode> operators, const Lists& parents) {
  const Lists children = inverse_of(parents);
  std::array<std::vector<int>, 2> ready;  // Synchronous, then asynchronous.
  const auto add = [&](int op) { ready[operators[op].is_async ? 1 : 0].push_back(op); };
  std::vector<std::size_t> waiting;
  for (int op = 0; op < std::ssize(operators); ++op) {
    if (waiting.emplace_back(parents[op].size()) == 0) add(op);
  }
  Lists groups;
  for (int side = 0; !ready[0].empty() || !ready[1].empty(); side = 1 - side) {
    for (std::size_t taken = 0; taken < ready[side].size(); ++taken) {
      const int op = ready[side][taken];
      (side == 1 || taken == 0 ? groups.emplace_back() : groups.back()).push_back(op);
      for (const int child : children[op]) {
        if (--waiting[child] == 0) add(child);
      }
    }
    ready[side].clear();
  }
  return groups;
}

}  // namespace

Partition partition_from_name(std::string_view name) {
  return static_cast<Partition>(position_of(name, {"chains", "groups", "single"}, "a partition"));
}

std::vector<ChainNode> partition_graph(std::span<const OperatorNode> operators,
                                       Partition partition) {
  const Lists parents = parents_of(operators);
  Lists members;
  if (partition == Partition::kChains) members = make_chains(operators, without_shortcuts(parents));
  if (partition == Partition::kGroups) members = make_groups(operators, parents);
  for (int op = 0; partition == Partition::kSingleOperators && op < std::ssize(operators); ++op)
    members.push_back({op});

  std::vector<ChainNode> chains(members.size());
  std::vector<int> chain_of(operators.size());
  for (int index = 0; index < std::ssize(chains); ++index) {
    ChainNode& chain = chains[index];
    chain.operators = std::move(members[index]);
    for (const int op : chain.operators) {
      chain_of[op] = index;
      for (const int parent : parents[op]) {
        if (chain_of[parent] != index) chain.parents.push_back(chain_of[parent]);
      }
    }
    sort_unique(chain.parents);
    for (const int parent : chain.parents) chains[parent].children.push_back(index);
  }
  return chains;
}

}  // namespace rondel
