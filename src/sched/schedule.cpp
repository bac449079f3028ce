#include "sched/schedule.h"

#include <algorithm>

#include "base/fail.h"
#include "sched/hazards.h"

namespace rondel::sched {

Schedule::Schedule(NetSpec net, const ChainPolicy& policy)
    : net_(std::move(net)),
      has_async_(std::ranges::any_of(net_.operators, &OperatorSpec::is_async)),
      step_by_step_(has_async_ || policy.partition == Partition::kSingleOperators),
      operators_(analyse_hazards(net_)),
      chains_(make_chains(step_by_step_ ? single_stages(net_) : find_stages(net_, operators_), net_,
                          operators_, policy)) {
  connect_chains();
}

void Schedule::connect_chains() {
  std::vector<int> chain_of(operators_.size());
  for (int chain = 0; chain < std::ssize(chains_); ++chain) {
    for (const Stage& stage : chains_[chain].stages) {
      stage.for_each_operator([&](int op) { chain_of[op] = chain; });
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
      const bool within_block = !parent.recurrent || !step_by_step_;
      if (within_block && from != chain) node.parents.push_back({false, from});
      chains_[chain].in_order |= parent.recurrent && from == chain;
    }
  }
  derive_from_parents(chain_graph_);
}

void Schedule::set_window(int block_steps, int window_blocks, int lookback_steps) {
  const auto within = [](int value, int most) { return value >= 1 && value <= most; };
  if (!within(block_steps, longest_block()) || !within(window_blocks, kMaxExtent) ||
      !within(lookback_steps, kMaxExtent)) {
    fail(ErrorCode::kInvalidArgument,
         "expected 1 to {} steps a block, and 1 to {} blocks in flight and steps of history, got "
         "{}, {} and {}",
         longest_block(), kMaxExtent, block_steps, window_blocks, lookback_steps);
  }
  lookback_blocks_ = static_cast<int>(ceil_div(lookback_steps, block_steps));
  block_steps_ = block_steps;
  window_blocks_ = window_blocks;
}

}  // namespace rondel::sched
