#pragma once

#include <memory>
#include <span>
#include <vector>

#include "cuda/device.h"
#include "rondel/cuda.h"
#include "sched/op_task.h"

namespace rondel::cuda {

// A chain's task for block b touches the ring's slot for block b - blocks_back.
struct RingUse {
  int ring = 0;
  bool writes = false;
  int blocks_back = 0;  // 0, or for a read 1.
};

// Gives each task of a step net a stream, and places the fewest waits that order every hazard: each
// is an edge of the transitive reduction of the hazards and the streams' own orders. All blocks
// follow one pattern, so nothing here grows with the number of steps.
class StreamPlan {
 public:
  // Within a block, tasks are issued in the order of `chains`. There is at least one chain and
  // step.
  StreamPlan(const std::vector<std::vector<RingUse>>& chains, Index steps, int block_steps,
             int max_streams, StreamAssignment assignment);

  // Without the chains' nodes and launches, which the plan does not know.
  [[nodiscard]] const DeviceNetReport& layout() const noexcept { return layout_; }
  [[nodiscard]] Index blocks() const noexcept { return blocks_; }

  // A chain and a slot decide the stream, so that what is captured for them returns to it.
  [[nodiscard]] sched::OpTask task_for(int chain, Index block) const noexcept;

  // Has `enqueue` put each task on its stream, among the records and waits. All of them come after
  // what stream 0 has so far, and before what it gets next.
  void issue(std::span<const std::unique_ptr<Stream>> streams,
             std::span<const std::unique_ptr<Event>> events,
             FunctionRef<void(const sched::OpTask&)> enqueue) const;

 private:
  [[nodiscard]] int chains() const noexcept { return static_cast<int>(layout_.chains.size()); }
  [[nodiscard]] int stream_of(int chain, Index block) const noexcept;
  [[nodiscard]] bool is_awaited(int chain, Index block) const noexcept;

  void place_waits(const std::vector<std::vector<StreamWaitReport>>& hazards);
  void assign_events();
  void place_borders();

  Index blocks_;
  DeviceNetReport layout_;
  std::vector<Index> soonest_wait_;  // For each chain: the least blocks_back of a wait for it.
};

}  // namespace rondel::cuda
