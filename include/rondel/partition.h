// Dividing a graph's operators into the units that are scheduled as one task.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace rondel {

enum class Partition : std::uint8_t {
  // An operator extends its parent's chain if it has one parent and at most one child, the parent
  // has one child and is synchronous, and both are on one device. An edge that only shortcuts a
  // longer path is mostly disregarded for this.
  kChains,
  // In turn: all synchronous operators that are or become ready as one group, then each
  // asynchronous one alone. That makes few tasks, but serialises independent work.
  kGroups,
  kSingleOperators,
};

// From "chains", "groups" or "single". Throws Error for any other name.
[[nodiscard]] Partition partition_from_name(std::string_view name);

struct OperatorNode {
  std::vector<int> parents;  // Operators listed before this one.
  int device = 0;
  bool is_async = false;
};

struct ChainNode {
  std::vector<int> operators;  // In the order in which they run.
  std::vector<int> parents;    // Chains, in ascending order, as are the children.
  std::vector<int> children;
};

// Every operator is in one chain, every edge between chains is kept, and a chain's parents come
// before it. Near-linear in time. Throws Error if a parent is not listed before its child.
[[nodiscard]] std::vector<ChainNode> partition_graph(std::span<const OperatorNode> operators,
                                                     Partition partition);

}  // namespace rondel
