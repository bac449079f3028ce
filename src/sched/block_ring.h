#pragma once

#include <algorithm>
#include <atomic>
#include <vector>

#include "base/memory.h"
#include "sched/inspector.h"
#include "sched/serial_executor.h"

namespace rondel::sched {

// Which task is meant. Unlike an OpTask it passes in registers: copying one of those just after its
// fields are written costs as much as all the rest of the executor.
struct TaskId {
  Index block = 0;
  int chain = 0;
  int slot = 0;
};

// Decides when each task of a run is ready. Its counters cover only the blocks in flight, and are
// reused round the ring, so neither set-up nor memory depends on T.
//
// A chain is ready when all its incoming edges have arrived. A frontier chain also waits for the
// window: block b opens when block b - window has retired. Blocks retire in order, each when its
// final chains are done: those that none follows within a block. Every other chain follows a
// frontier chain, so the window holds it too.
class BlockRing {
 public:
  // Resets the counters, and calls ready(task) for each task that can start at once.
  template <class Ready>
  void start(const Run& run, const Ready& ready) {
    run_ = &run;
    blocks_ = run.blocks();
    chains_ = static_cast<int>(run.schedule.chains().size());
    slots_ = run.schedule.ring_slots();
    window_ = run.schedule.window_blocks();
    final_chains_ = static_cast<int>(std::ranges::count_if(run.schedule.chain_graph(), is_final));
    counters_.assign(static_cast<std::size_t>(slots_) * (chains_ + 1), Counter{});
    for (int block = 0; block < window_ && block < blocks_; ++block) {
      for (const RNNNetOperator& chain : run.schedule.chain_graph()) {
        if (needed(chain, block) == 0) ready(TaskId{block, chain.order, block});
      }
    }
  }

  // Records that `task` is done and calls ready(task) for each that this frees, earlier blocks
  // first. Returns true to the one caller that completes the run.
  template <class Ready>
  [[nodiscard]] bool finish(TaskId task, const Ready& ready) {
    Index block = task.block;
    int slot = task.slot;
    const std::vector<RNNNetOperator>& graph = run_->schedule.chain_graph();
    for (const Edge& edge : graph[task.chain].dependents) {
      if (edge.recurrent) {
        signal(graph[edge.op], block + 1, after(slot), ready);
      } else {
        signal(graph[edge.op], block, slot, ready);
      }
    }
    if (!is_final(graph[task.chain])) return false;
    // A block's last counter counts its final chains, and the retirement of the block before it.
    for (; arrive(slot, chains_, final_chains_ + (block > 0 ? 1 : 0));
         ++block, slot = after(slot)) {
      if (block + 1 == blocks_) return true;
      const int opened_slot = slot + window_ - (slot + window_ < slots_ ? 0 : slots_);
      for (const RNNNetOperator& chain : graph) {
        if (chain.frontier) signal(chain, block + window_, opened_slot, ready);
      }
    }
    return false;
  }

  // The arrivals so far. Chain chains().size() stands for the block itself.
  [[nodiscard]] int arrivals(int slot, int chain) noexcept {
    return std::atomic_ref(counters_[slot * (chains_ + 1) + chain].arrivals).load();
  }

 private:
  struct alignas(kCacheLineBytes) Counter {
    int arrivals = 0;
  };

  [[nodiscard]] static bool is_final(const RNNNetOperator& chain) noexcept {
    return chain.dependents.empty() || chain.dependents.front().recurrent;
  }

  [[nodiscard]] int after(int slot) const noexcept { return slot + 1 == slots_ ? 0 : slot + 1; }

  [[nodiscard]] int needed(const RNNNetOperator& chain, Index block) const noexcept {
    if (block == 0) return chain.dynamic_inputs - chain.recurrent_inputs;
    return chain.dynamic_inputs + (chain.frontier && block >= window_ ? 1 : 0);
  }

  // True for the last of `expected` arrivals, which also resets the counter for its next block.
  bool arrive(int slot, int index, int expected) noexcept {
    if (expected == 1) return true;
    const std::atomic_ref arrivals(counters_[slot * (chains_ + 1) + index].arrivals);
    // Acquire and acq_rel: the last to arrive sees the work of all the others. One that finds them
    // all there has no need to count itself.
    if (arrivals.load(std::memory_order_acquire) + 1 < expected) {
      racy_point(RacyPoint::kArrival);
      if (arrivals.fetch_add(1, std::memory_order_acq_rel) + 1 < expected) return false;
    }
    racy_point(RacyPoint::kArrival);
    // Relaxed: the next user of this counter comes after this block's retirement.
    arrivals.store(0, std::memory_order_relaxed);
    return true;
  }

  template <class Ready>
  void signal(const RNNNetOperator& chain, Index block, int slot, const Ready& ready) {
    if (block < blocks_ && arrive(slot, chain.order, needed(chain, block))) {
      ready(TaskId{block, chain.order, slot});
    }
  }

  const Run* run_ = nullptr;
  Index blocks_ = 0;
  int chains_ = 0;
  int final_chains_ = 0;
  int slots_ = 0;
  int window_ = 0;
  std::vector<Counter> counters_;  // For each slot: one a chain, then one for the block.
};

}  // namespace rondel::sched
