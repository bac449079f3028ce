#include "cuda/stream_plan.h"

#include <algorithm>
#include <map>

namespace rondel::cuda {
namespace {

// How many blocks a layer may be ahead of one that reads it.
constexpr Index kLayerSlots = 4;

// For each chain, the tasks that its own must follow. Each access conflicts with the nearest
// earlier one of every other kind to the same slot, and slots come round again after `slots`
// blocks.
std::vector<std::vector<StreamWaitReport>> ring_hazards(
    const std::vector<std::vector<RingUse>>& chains, int slots) {
  struct User {
    int chain;
    RingUse use;
  };
  std::map<int, std::vector<User>> users;
  for (int chain = 0; chain < std::ssize(chains); ++chain) {
    for (const RingUse& use : chains[chain]) users[use.ring].push_back({chain, use});
  }
  std::vector<std::vector<StreamWaitReport>> hazards(chains.size());
  const auto add = [&](const User& earlier, const User& later) {
    const int distance = later.use.blocks_back - earlier.use.blocks_back;
    const bool is_before = distance > 0 || (distance == 0 && earlier.chain < later.chain);
    hazards[later.chain].push_back({earlier.chain, is_before ? distance : distance + slots});
  };
  for (const auto& [ring, all] : users) {
    for (const User& writer : all) {
      if (!writer.use.writes) continue;
      for (const User& other : all) {
        add(writer, other);
        add(other, writer);
      }
    }
  }
  return hazards;
}

}  // namespace

StreamPlan::StreamPlan(const std::vector<std::vector<RingUse>>& chains, Index steps,
                       int block_steps, int max_streams, StreamAssignment assignment)
    : blocks_(ceil_div(steps, block_steps)), soonest_wait_(chains.size(), blocks_) {
  const bool by_layer = assignment == StreamAssignment::kByLayer;
  layout_.steps = steps;
  layout_.block_steps = block_steps;
  layout_.assignment = assignment;
  layout_.chains.resize(chains.size());
  layout_.streams =
      static_cast<int>(std::min<Index>(max_streams, by_layer ? std::ssize(chains) : blocks_));
  // There are two even for one block, which takes its states from the slot before its own.
  layout_.ring_slots = static_cast<int>(
      std::max<Index>(2, by_layer ? std::min(kLayerSlots, blocks_) : layout_.streams));
  for (int chain = 0; chain < std::ssize(chains); ++chain)
    layout_.chains[chain].stream = stream_of(chain, 0);
  place_waits(ring_hazards(chains, layout_.ring_slots));
  assign_events();
  place_borders();
}

// Neighbours share a stream. Were chains dealt out in turn, the first would wait at every block for
// one far down the stack, and nothing would overlap.
int StreamPlan::stream_of(int chain, Index block) const noexcept {
  return static_cast<int>(layout_.assignment == StreamAssignment::kByLayer
                              ? Index{chain} * layout_.streams / chains()
                              : block % layout_.streams);
}

bool StreamPlan::is_awaited(int chain, Index block) const noexcept {
  return block + soonest_wait_[chain] < blocks_;
}

// Follows enough blocks for the last to meet its farthest hazard, and keeps the waits of that one.
// A path between two tasks stays within their blocks, so what is implied there is implied anywhere.
void StreamPlan::place_waits(const std::vector<std::vector<StreamWaitReport>>& hazards) {
  // For each stream, the latest of its tasks known to come before. Tasks are numbered as issued.
  using Known = std::vector<int>;
  std::vector<Known> on_stream(layout_.streams, Known(layout_.streams, -1));
  std::vector<Known> after_task;
  const int last_block = layout_.ring_slots;
  for (int block = 0; block <= last_block; ++block) {
    for (int chain = 0; chain < chains(); ++chain) {
      std::vector<int> parents;
      for (const auto& [parent, blocks_back] : hazards[chain]) {
        if (blocks_back <= block) parents.push_back((block - blocks_back) * chains() + parent);
      }
      std::ranges::sort(parents, std::greater{});  // Only a later one can imply an earlier one.
      Known& known = on_stream[stream_of(chain, block)];
      for (const int parent : parents) {
        const StreamWaitReport wait{parent % chains(), block - parent / chains()};
        if (known[stream_of(wait.chain, parent / chains())] >= parent) continue;
        std::ranges::transform(known, after_task[parent], known.begin(), std::ranges::max);
        if (block == last_block && wait.blocks_back < blocks_)
          layout_.chains[chain].waits.push_back(wait);
      }
      known[stream_of(chain, block)] = block * chains() + chain;
      after_task.push_back(known);
    }
  }
}

// A wait binds to the latest record when it is issued, so an event is free again as soon as all its
// waits have been issued, whether or not they have run.
void StreamPlan::assign_events() {
  for (int chain = 0; chain < chains(); ++chain) {
    for (const auto& [parent, blocks_back] : layout_.chains[chain].waits) {
      int& events = layout_.chains[parent].events;
      events = std::max(events, blocks_back + (parent < chain ? 1 : 0));
      soonest_wait_[parent] = std::min<Index>(soonest_wait_[parent], blocks_back);
    }
  }
  layout_.events = layout_.streams > 1 ? 1 : 0;
  for (DeviceChainReport& chain : layout_.chains) {
    chain.first_event = layout_.events;
    layout_.events += chain.events;
  }
}

// A task that waits for another comes after the start as that one does. Likewise at the end.
void StreamPlan::place_borders() {
  std::vector<bool> started(layout_.streams, false);
  std::vector<bool> ended(layout_.streams, false);
  started[0] = ended[0] = true;
  for (Index block = 0; block < std::min<Index>(blocks_, layout_.streams); ++block) {
    for (int chain = 0; chain < chains(); ++chain) {
      if (const int stream = stream_of(chain, block); !started[stream]) {
        started[stream] = true;
        const auto applies = [&](const StreamWaitReport& w) { return w.blocks_back <= block; };
        if (std::ranges::none_of(layout_.chains[chain].waits, applies))
          layout_.forks.push_back(stream);
      }
      const int late_chain = chains() - 1 - chain;
      const Index late_block = blocks_ - 1 - block;
      if (const int stream = stream_of(late_chain, late_block); !ended[stream]) {
        ended[stream] = true;
        if (!is_awaited(late_chain, late_block)) layout_.joins.push_back(stream);
      }
    }
  }
  std::ranges::sort(layout_.joins);
}

sched::OpTask StreamPlan::task_for(int chain, Index block) const noexcept {
  const Index position = block * layout_.block_steps;
  const Index count = std::min<Index>(layout_.block_steps, layout_.steps - position);
  return {.timestep = position,
          .total_steps = layout_.steps,
          .op = chain,
          .count = static_cast<std::int16_t>(count),
          .slot = static_cast<std::int16_t>(block % layout_.ring_slots),
          .stream = static_cast<std::int16_t>(stream_of(chain, block))};
}

void StreamPlan::issue(std::span<const std::unique_ptr<Stream>> streams,
                       std::span<const std::unique_ptr<Event>> events,
                       FunctionRef<void(const sched::OpTask&)> enqueue) const {
  const auto event_of = [&](int chain, Index block) -> Event& {
    const DeviceChainReport& own = layout_.chains[chain];
    return *events[own.first_event + block % own.events];
  };
  if (!layout_.forks.empty()) streams[0]->record(*events[0]);
  for (const int stream : layout_.forks) streams[stream]->wait(*events[0]);
  for (Index block = 0; block < blocks_; ++block) {
    for (int chain = 0; chain < chains(); ++chain) {
      const sched::OpTask task = task_for(chain, block);
      Stream& stream = *streams[task.stream];
      for (const auto& [parent, blocks_back] : layout_.chains[chain].waits) {
        if (blocks_back <= block) stream.wait(event_of(parent, block - blocks_back));
      }
      enqueue(task);
      if (is_awaited(chain, block)) stream.record(event_of(chain, block));
    }
  }
  for (const int stream : layout_.joins) {
    streams[stream]->record(*events[0]);
    streams[0]->wait(*events[0]);
  }
}

}  // namespace rondel::cuda
