#pragma once

#include <vector>

#include "base/integers.h"
#include "sched/chains.h"
#include "sched/descriptor.h"
#include "sched/net_spec.h"

namespace rondel::sched {

// All that the executors need to know of a step net. Nothing in it depends on T.
class Schedule {
 public:
  // Starts with blocks of one step, and one in flight.
  Schedule(NetSpec net, const ChainPolicy& policy);

  // Sets the steps in a block, how many blocks may be in flight at once, and how many steps back an
  // operator reads through the ring's slots. Throws Error unless all are from 1 to kMaxExtent, and
  // for a block over longest_block().
  void set_window(int block_steps, int window_blocks, int lookback_steps = 1);
  // 1 if there is an asynchronous operator, or under Partition::kSingleOperators.
  [[nodiscard]] int longest_block() const noexcept { return step_by_step_ ? 1 : kMaxExtent; }
  [[nodiscard]] bool has_async() const noexcept { return has_async_; }
  static constexpr int kMaxExtent = 1 << 14;

  [[nodiscard]] const NetSpec& net() const noexcept { return net_; }
  [[nodiscard]] const std::vector<RNNNetOperator>& operators() const noexcept { return operators_; }
  [[nodiscard]] const std::vector<Chain>& chains() const noexcept { return chains_; }
  // A descriptor for each chain. Its recurrent edges lead to the next block.
  [[nodiscard]] const std::vector<RNNNetOperator>& chain_graph() const noexcept {
    return chain_graph_;
  }
  [[nodiscard]] int block_steps() const noexcept { return block_steps_; }
  [[nodiscard]] int window_blocks() const noexcept { return window_blocks_; }

  // Block b uses slot b mod ring_slots(). There are more than the window, because the newest block
  // in flight counts towards the one after it, and the oldest reads those before it.
  [[nodiscard]] int ring_slots() const noexcept { return window_blocks_ + lookback_blocks_; }
  // The least length of a ring for a per-step buffer of which one step touches `span` rows.
  [[nodiscard]] Index ring_rows(int span) const noexcept {
    return Index{window_blocks_} * block_steps_ + span - 1;
  }

 private:
  void connect_chains();

  NetSpec net_;
  bool has_async_;
  bool step_by_step_;
  std::vector<RNNNetOperator> operators_;
  std::vector<Chain> chains_;
  std::vector<RNNNetOperator> chain_graph_;
  int block_steps_ = 1;
  int window_blocks_ = 1;
  int lookback_blocks_ = 1;
};

}  // namespace rondel::sched
