// Sessions on the simulator. gpu_check.cpp compares the kernels and the random nets with the CPU.
#include <map>
#include <thread>

#include "../expect_error.h"
#include "../test_tensors.h"
#include "checker.h"
#include "cuda/simulator.h"

namespace rondel::cuda {
namespace {

Session open_simulated(const Case& c, SimulatorOptions simulator, CudaOptions options = {}) {
  options.stand_in = make_simulator(std::move(simulator));
  return Session(c.model, {.threads = 1, .device = "cuda", .cuda = options});
}

Case lstm_stack(std::int64_t layers, std::int64_t steps, std::int64_t directions = 1) {
  return TimedShape{"", "lstm", layers, 3, steps, 1, 2, directions}.build();
}

using CallCounts = std::map<std::string, int, std::less<>>;

SimulatorOptions counting_into(CallCounts& counts) {
  return {
      .intercept = [&counts](std::string_view call) { return ++counts[std::string(call)] > 0; }};
}

// Each step net ends on stream 0. Where another follows, that may be more than the two of them
// need.
bool has_one_net_a_part(const Case& c) {
  return std::ranges::all_of(open_simulated(c, {}).explain(c.feeds).device_parts,
                             [](const DevicePartReport& part) { return part.nets.size() <= 1; });
}

TEST(CudaBackEnd, DroppingAnyOneWaitIsCaught) {
  std::vector<Case> cases{lstm_stack(3, 13), lstm_stack(2, 12, 2),
                          TimedShape{"", "scan_norm_lstm", 2, 3, 12}.build()};
  for (std::uint32_t seed = 0; seed < 60; ++seed) {
    if (Case c = stress::random_net(seed, seed % 2 == 1); has_one_net_a_part(c))
      cases.push_back(std::move(c));
  }
  int dropped = 0;
  for (const Case& c : cases) {
    for (const auto assignment : {StreamAssignment::kByLayer, StreamAssignment::kByTimestep}) {
      int waits = 0;
      int to_drop = -1;
      const auto intercept = [&](std::string_view call) {
        return call != "wait" || waits++ != to_drop;
      };
      const Session session =
          open_simulated(c, {.intercept = intercept}, {4, assignment, false, 2});
      (void)session.run(c.feeds);
      for (const int all = waits; ++to_drop < all; ++dropped) {
        waits = 0;
        ASSERT_THAT([&] { (void)session.run(c.feeds); }, refuses_with("unordered access"))
            << c.name << ", wait " << to_drop << " of " << all;
      }
    }
  }
  EXPECT_GT(dropped, 300);
}

TEST(CudaBackEnd, AFailureOfAnyCallFailsThatRunAlone) {
  const Case c = lstm_stack(2, 54);
  const std::vector<Tensor> expected = open_simulated(c, {}, {.block_steps = 9}).run(c.feeds);
  CallCounts failed;
  for (int failing = 0, calls = 1; failing < calls; ++failing) {
    calls = 0;
    const auto intercept = [&](std::string_view call) {
      if (calls++ != failing) return true;
      ++failed[std::string(call)];
      throw Error(ErrorCode::kLimitExceeded, "cudaErrorMemoryAllocation");
    };
    const Session session = open_simulated(c, {.intercept = intercept}, {.block_steps = 9});
    try {
      (void)session.run(c.feeds);
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), ErrorCode::kLimitExceeded);
      EXPECT_THAT(error.what(), testing::MatchesRegex("cuda part 0.*cudaErrorMemoryAllocation"));
      ASSERT_TRUE(same_bits(session.run(c.feeds), expected)) << "after call " << failing;
    }
  }
  EXPECT_EQ(failed.size(), 13) << "every method of Device and Stream";
}

TEST(CudaBackEnd, AWarmRunOnlyReplaysGraphsAndCopiesItsSequences) {
  CallCounts counts;
  const Case c = lstm_stack(3, 160);
  const Session session = open_simulated(c, counting_into(counts), {.block_steps = 16});
  (void)session.run(c.feeds);
  EXPECT_GT(counts["gemm"], 0);
  (void)session.run(c.feeds);
  counts.clear();
  (void)session.run(c.feeds);
  // Ten blocks of three layers, and what comes before and after them.
  EXPECT_THAT(counts, testing::ElementsAre(testing::Pair("launch", 2 * 10), testing::Key("record"),
                                           testing::Pair("replay", 3 * 10 + 2),
                                           testing::Pair("synchronise", 1), testing::Key("wait")));
}

TEST(CudaBackEnd, AtBatchOneALayerTakesAtMostOneLaunchAStep) {
  for (const TimedShape& shape : timed_shapes()) {
    if (shape.batch > 1 || shape.hidden > 256) continue;
    const Case c = shape.build();
    const auto chains = [&](int block_steps) {
      const PlanReport plan = open_simulated(c, {}, {.block_steps = block_steps}).explain(c.feeds);
      return plan.device_parts.at(0).nets.at(0).chains;
    };
    const std::vector<DeviceChainReport> shorter = chains(16);
    const std::vector<DeviceChainReport> longer = chains(17);
    EXPECT_EQ(std::ssize(shorter), shape.directions == 2 ? 2 : shape.layers) << c.name;
    for (std::size_t i = 0; i < shorter.size(); ++i) {
      EXPECT_EQ(longer[i].launches - shorter[i].launches, shape.hidden > 128 ? 1 : 0) << c.name;
    }
  }
}

TEST(CudaBackEnd, PlansShareTheirWeightsAndMemoryDoesNotGrowBeyondTheSequences) {
  CallCounts counts;
  CaseBuilder b(0);
  b.result(b.op("MatMul", {b.feed({1, 4}), b.weights({4, 4}, 4)}));
  const Session session = open_simulated(b.finish(""), counting_into(counts));
  std::mt19937 rng(0);
  for (const std::int64_t rows : {1, 1, 1, 50, 1, 1, 1})  // The graph outlasts the growth.
    (void)session.run({{"in0", random_tensor(rng, {rows, 4})}});
  EXPECT_EQ(counts["upload"], 1);
  EXPECT_EQ(counts["allocate"], 2);
  EXPECT_EQ(counts["capture"], 1);

  const auto ring_bytes = [](std::int64_t steps) {
    const Case c = lstm_stack(4, steps);
    const DevicePartReport part =
        open_simulated(c, {}, {.block_steps = 8}).explain(c.feeds).device_parts.at(0);
    return part.arena_bytes - part.input_bytes - 2 * part.output_bytes;
  };
  EXPECT_LE(ring_bytes(64'000), ring_bytes(64));
}

TEST(CudaBackEnd, GrowingShapesAllocateRarelyAndKeepEarlierGraphs) {
  CallCounts counts;
  const Case c = lstm_stack(2, 8);
  const Session session = open_simulated(c, counting_into(counts));
  const Session cpu(c.model);
  std::mt19937 rng(0);
  const auto run = [&](std::int64_t steps) {
    const NamedTensors feeds{{"in0", random_tensor(rng, {steps, 1, 2})}};
    EXPECT_LT(stress::largest_error(session.run(feeds), cpu.run(feeds)), 1e-5) << steps;
  };
  for (int i = 0; i < 3; ++i) run(8);
  const int captures = counts["capture"];
  for (std::int64_t steps = 40; steps <= 640; steps += 40) {
    run(steps);
    counts["capture"] = 0;
    run(8);
    EXPECT_EQ(counts["capture"], 0) << steps;
  }
  EXPECT_GT(captures, 0);
  EXPECT_LE(counts["allocate"], 6);
  EXPECT_LE(counts["allocate_pinned"], 7);
}

TEST(CudaBackEnd, WorkThatCannotBeCapturedIsLaunchedDirectly) {
  const Case c = lstm_stack(3, 40);
  const std::vector<Tensor> expected = open_simulated(c, {}).run(c.feeds);
  for (const int allowed : {0, 3}) {
    int captures = 0;
    const auto intercept = [&](std::string_view call) {
      return call != "capture" || captures++ < allowed;
    };
    const Session session = open_simulated(c, {.intercept = intercept});
    for (int run = 0; run < 3; ++run) {
      (void)session.run(stress::other_feeds(c.feeds));
      EXPECT_TRUE(same_bits(session.run(c.feeds), expected));
    }
    EXPECT_GT(captures, allowed);
  }
}

TEST(Checker, CatchesAnyOneReplayThatDoesNothing) {
  const Case c = lstm_stack(2, 8);
  const Expectation expected(c);
  int replays = 0;
  int to_drop = -1;
  Checker checker([&](const Thresholds& /*thresholds*/) {
    return make_simulator({.intercept = [&](std::string_view call) {
      return call != "replay" || replays++ != to_drop;
    }});
  });
  const auto passes = [&] {
    replays = 0;
    return checker.compare(expected, checker.open(c.model, {.block_steps = 4}), 3);
  };
  ASSERT_TRUE(passes());
  testing::internal::CaptureStderr();
  for (const int all = replays; ++to_drop < all;) EXPECT_FALSE(passes()) << "replay " << to_drop;
  EXPECT_THAT(testing::internal::GetCapturedStderr(), testing::HasSubstr("run 2: it is off by"));
}

TEST(CudaBackEnd, StreamsAndTheirOrderChangeNoBit) {
  const Case c = lstm_stack(5, 60);
  const std::vector<Tensor> expected = open_simulated(c, {}, {.streams = 1}).run(c.feeds);
  for (int streams = 2; streams <= 8; ++streams) {
    const CudaOptions options{streams, StreamAssignment(streams % 2)};
    EXPECT_TRUE(same_bits(open_simulated(c, {.seed = 7}, options).run(c.feeds), expected));
  }
}

TEST(CudaBackEnd, ManyThreadsShareASession) {
  const Case c = lstm_stack(3, 30);
  const Session session = open_simulated(c, {}, {.block_steps = 4});
  const std::vector<Tensor> expected = session.run(c.feeds);
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int run = 0; run < 5; ++run) EXPECT_TRUE(same_bits(session.run(c.feeds), expected));
    });
  }
}

TEST(CudaBackEnd, ARaggedBatchKeepsItsRecurrencesOnTheDevice) {
  CaseBuilder b(0);
  const Value lengths = b.feed(Tensor::copy_of<std::int32_t>({3}, {9, 0, 4}));
  Value x = b.feed({9, 3, 4});
  for (const char* type : {"LSTM", "GRU", "RNN"})
    x = b.recurrent(x, {type, 4, 4, "reverse", {}, lengths});
  b.result(x);
  const Case c = b.finish("");
  for (const Thresholds& thresholds : {Thresholds{}, Thresholds{0, 0, 0}}) {
    const Session session = open_simulated(c, {.thresholds = thresholds});
    const PlanReport plan = session.explain(c.feeds);
    ASSERT_EQ(plan.device_parts.size(), 1);
    EXPECT_EQ(plan.device_parts[0].nets.at(0).chains.size(), 3);
    EXPECT_LT(stress::largest_error(session.run(c.feeds), Session(c.model).run(c.feeds)), 1e-5);
  }
}

TEST(CudaBackEnd, AStepNetIsSplitAroundWhatStaysOnTheCpu) {
  CaseBuilder b(0);
  const Value first = b.recurrent(b.feed({20, 2, 3}), {"LSTM", 3, 4});
  const Value between = b.op("Relu", {first}, {.name = "kept", .annotation = {.device = "cpu"}});
  b.result(b.recurrent(between, {"GRU", 4, 4}));
  const Case c = b.finish("");
  const Session session = open_simulated(c, {});
  const PlanReport plan = session.explain(c.feeds);
  EXPECT_EQ(plan.device_parts.size(), 2);
  ASSERT_EQ(plan.nets.size(), 2);
  EXPECT_THAT(plan.nets[1].operators, testing::ElementsAre(testing::Field(
                                          &OperatorReport::name, testing::HasSubstr("kept"))));
  EXPECT_LT(stress::largest_error(session.run(c.feeds), Session(c.model).run(c.feeds)), 1e-5);
}

}  // namespace
}  // namespace rondel::cuda
