#include "cuda/stream_plan.h"

#include <random>

#include "../expect_error.h"
#include "copy_launch.h"
#include "cuda/simulator.h"

namespace rondel::cuda {
namespace {

using RingUses = std::vector<std::vector<RingUse>>;

// Layer i has a state in ring i, and reads that of the layer below.
RingUses stack_of(int layers) {
  RingUses chains;
  for (int i = 0; i < layers; ++i) {
    chains.push_back({{i, true}, {i, false, 1}});
    if (i > 0) chains.back().push_back({i - 1});
  }
  return chains;
}

// Runs the plan with a float for each slot, and gives the number of waits. Every task also reads
// what stream 0 wrote before, and writes what stream 0 reads after.
int simulate_plan(const RingUses& chains, const StreamPlan& plan, int rings, int dropped_wait) {
  int waits = 0;
  const auto device = make_simulator({.intercept = [&](std::string_view call) {
    return call != "wait" || waits++ != dropped_wait;
  }});
  const DeviceNetReport& layout = plan.layout();
  const int tasks = static_cast<int>(plan.blocks() * std::ssize(chains));
  const Memory memory = device->allocate((2 * tasks + rings * layout.ring_slots + 1) * 4);
  const auto cell = [&](int i) { return memory.get() + 4 * i; };
  std::byte* input = cell(2 * tasks + rings * layout.ring_slots);
  std::vector<std::unique_ptr<Event>> events(layout.events);
  std::vector<std::unique_ptr<Stream>> streams(layout.streams);
  for (auto& event : events) event = device->make_event();
  for (auto& stream : streams) stream = device->make_stream();

  streams[0]->copy(input, cell(0), 4);
  int issued = 0;
  plan.issue(streams, events, [&](const sched::OpTask& task) {
    std::byte* own = cell(issued++);
    streams[task.stream]->copy(own, input, 4);
    for (const RingUse& use : chains[task.op]) {
      const int slot = (task.slot + layout.ring_slots - use.blocks_back) % layout.ring_slots;
      std::byte* row = cell(2 * tasks + use.ring * layout.ring_slots + slot);
      streams[task.stream]->copy(use.writes ? row : own, use.writes ? own : row, 4);
    }
  });
  streams[0]->launch(copy_launch(cell(tasks), cell(0), tasks));
  streams[0]->synchronise();
  EXPECT_EQ(issued, tasks);
  return waits;
}

TEST(StreamPlan, ByLayerAStackWaitsForItsInputAndForItsRing) {
  const StreamPlan plan(stack_of(3), 100, 10, 8, StreamAssignment::kByLayer);
  const DeviceNetReport& layout = plan.layout();
  EXPECT_EQ(layout.streams, 3);
  EXPECT_THAT(layout.chains[1].waits,
              testing::ElementsAre(testing::FieldsAre(0, 0), testing::FieldsAre(2, 4)));
  EXPECT_THAT(layout.forks, testing::IsEmpty());
  EXPECT_THAT(layout.joins, testing::ElementsAre(2));
  EXPECT_THAT(plan.task_for(2, 9), testing::FieldsAre(90, 100, 2, 10, 0, 1, 2, testing::_));
}

TEST(StreamPlan, ByTimestepALayerWaitsOnlyForItsOwnLastBlock) {
  const StreamPlan plan(stack_of(3), 95, 10, 4, StreamAssignment::kByTimestep);
  for (int chain = 0; chain < 3; ++chain)
    EXPECT_THAT(plan.layout().chains[chain].waits,
                testing::ElementsAre(testing::FieldsAre(chain, 1)));
  EXPECT_EQ(plan.task_for(0, 9).stream, 1);
  EXPECT_EQ(plan.task_for(0, 9).count, 5);
}

TEST(StreamPlan, ThePoolOfEventsDoesNotGrowWithTheSteps) {
  const auto events = [](Index steps, int streams) {
    return StreamPlan(stack_of(8), steps, 4, streams, StreamAssignment::kByLayer).layout().events;
  };
  EXPECT_EQ(events(100, 8), events(Index{1} << 40, 8));
  EXPECT_LE(events(100, 8), 8 * 5 + 1);
  EXPECT_EQ(events(100, 1), 0);
}

// Any chain may read or write any ring, which is more than a step net asks.
TEST(StreamPlan, TheWaitsAreEnoughAndEachOneIsNeeded) {
  int dropped = 0;
  for (std::uint32_t seed = 0; seed < 150; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 rng(seed);
    const auto below = [&](int limit) { return static_cast<int>(rng() % limit); };
    const int rings = 1 + below(6);
    RingUses chains(1 + below(5));
    for (std::vector<RingUse>& uses : chains) {
      for (int count = below(4); count > 0; --count) {
        const bool writes = below(3) == 0;
        uses.push_back({below(rings), writes, writes ? 0 : below(2)});
      }
    }
    const StreamPlan plan(chains, 1 + below(10), 1, 1 + below(5), StreamAssignment(below(2)));
    const int waits = simulate_plan(chains, plan, rings, -1);
    for (int wait = 0; wait < waits; ++wait, ++dropped) {
      ASSERT_THAT([&] { simulate_plan(chains, plan, rings, wait); }, refuses_with("unordered"))
          << "wait " << wait;
    }
  }
  EXPECT_GT(dropped, 500);
}

}  // namespace
}  // namespace rondel::cuda
