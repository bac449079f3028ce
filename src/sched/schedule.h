#pragma once

#include <vector>

#include "base/integers.h"
#include "sched/descriptor.h"
#include "sched/net_spec.h"
#include "sched/stages.h"

namespace rondel::sched {

enum class Partition {
  kChains,           // Runs of stages, cut where overlap pays.
  kOneChain,         // Everything in one: for a single thread.
  kSingleOperators,  // A chain for each operator, and blocks of one step.
};

struct ChainPolicy {
  Partition partition = Partition::kChains;
  double grain_ns = 0;  // Work of less than this a step gets no chain of its own.
  // Lets hoisted work run beside the recurrence that it feeds, rather than in front of it.
  bool detach_hoisted = false;
};

// One task runs a chain's stages, in order, over one block of steps.
struct Chain {
  std::vector<Stage> stages;
  double cost_ns = 0;     // Of one step.
  bool in_order = false;  // It never runs two blocks at once.
};

// All that the executors need to know of a step net. Nothing in it depends on T.
class Schedule {
 public:
  // Starts with blocks of one step, and one in flight.
  Schedule(NetSpec net, const ChainPolicy& policy);

  // Sets the steps in a block, and how many blocks may be in flight at once. Throws Error unless
  // both are from 1 to kMaxExtent, and for longer blocks under Partition::kSingleOperators.
  void set_window(int block_steps, int window_blocks);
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

  // Block b uses slot b mod ring_slots(). There is one more than the window, because the newest
  // block in flight counts towards the one after it, and the oldest reads the one before it.
  [[nodiscard]] int ring_slots() const noexcept { return window_blocks_ + 1; }
  // The least length of a ring for a per-step buffer of which one step touches `span` rows.
  [[nodiscard]] Index ring_rows(int span) const noexcept {
    return Index{window_blocks_} * block_steps_ + span - 1;
  }

 private:
  void connect_chains();

  NetSpec net_;
  Partition partition_;
  std::vector<RNNNetOperator> operators_;
  std::vector<Chain> chains_;
  std::vector<RNNNetOperator> chain_graph_;
  int block_steps_ = 1;
  int window_blocks_ = 1;
};

}  // namespace rondel::sched
