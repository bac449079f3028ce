#include "sched/schedule.h"

#include <algorithm>

#include "base/fail.h"
#include "sched/hazards.h"

namespace rondel::sched {
namespace {

template <class Visitor>
void for_each_operator(const Stage& stage, const Visitor& visit) {
  for (const int op : stage.links) visit(op);
  for (const int op : stage.ops) visit(op);
}

// Cuts the stages into consecutive runs, so that no path leaves a chain and comes back to it. A
// chain ends after a recurrence or a branch, since what follows can run beside its next block.
std::vector<Chain> cut_chains(std::vector<Stage> stages,
                              const std::vector<RNNNetOperator>& operators,
                              const ChainPolicy& policy) {
  std::vector<Chain> chains;
  std::vector<std::size_t> chain_number(operators.size(), 0);  // From 1; 0 for none yet.
  bool holds_recurrence = false;
  const auto starts_chain = [&](const Stage& stage) {
    if (chains.empty() || policy.partition == Partition::kSingleOperators) return true;
    if (policy.partition == Partition::kOneChain) return false;
    if (chains.back().cost_ns < policy.grain_ns) return false;
    if (!stage.recurrent && stage.cost_ns < policy.grain_ns) return false;
    bool fed_by_chain = false;
    for_each_operator(stage, [&](int op) {
      for (const Edge& parent : operators[op].parents) {
        fed_by_chain |= chain_number[parent.op] == chains.size();
      }
    });
    return holds_recurrence || !fed_by_chain || (stage.recurrent && policy.detach_hoisted);
  };
  for (Stage& stage : stages) {
    if (starts_chain(stage)) {
      chains.emplace_back();
      holds_recurrence = false;
    }
    for_each_operator(stage, [&](int op) { chain_number[op] = chains.size(); });
    holds_recurrence |= stage.recurrent;
    chains.back().cost_ns += stage.cost_ns;
    chains.back().stages.push_back(std::move(stage));
  }
  return chains;
}

}  // namespace

Schedule::Schedule(NetSpec net, const ChainPolicy& policy)
    : net_(std::move(net)), partition_(policy.partition), operators_(analyse_hazards(net_)) {
  const bool single = partition_ == Partition::kSingleOperators;
  chains_ =
      cut_chains(single ? single_stages(net_) : find_stages(net_, operators_), operators_, policy);
  connect_chains();
}

void Schedule::connect_chains() {
  std::vector<int> chain_of(operators_.size());
  for (int chain = 0; chain < std::ssize(chains_); ++chain) {
    for (const Stage& stage : chains_[chain].stages) {
      for_each_operator(stage, [&](int op) { chain_of[op] = chain; });
    }
  }
  chain_graph_.resize(chains_.size());
  for (const RNNNetOperator& op : operators_) {
    const int chain = chain_of[op.order];
    RNNNetOperator& node = chain_graph_[chain];
    node.has_timestep |= op.has_timestep;
    for (const Edge& parent : op.parents) {
      const int from = chain_of[parent.op];
      if (parent.recurrent) node.parents.push_back({true, from});
      // In a block of several steps, an edge to the next step mostly ends in the same block.
      const bool within_block = !parent.recurrent || partition_ != Partition::kSingleOperators;
      if (within_block && from != chain) node.parents.push_back({false, from});
      chains_[chain].in_order |= parent.recurrent && from == chain;
    }
  }
  derive_from_parents(chain_graph_);
}

void Schedule::set_window(int block_steps, int window_blocks) {
  const int longest_block = partition_ == Partition::kSingleOperators ? 1 : kMaxExtent;
  if (block_steps < 1 || block_steps > longest_block || window_blocks < 1 ||
      window_blocks > kMaxExtent) {
    fail(ErrorCode::kInvalidArgument,
         "expected 1 to {} steps a block and 1 to {} blocks in flight, got {} and {}",
         longest_block, kMaxExtent, block_steps, window_blocks);
  }
  block_steps_ = block_steps;
  window_blocks_ = window_blocks;
}

}  // namespace rondel::sched
