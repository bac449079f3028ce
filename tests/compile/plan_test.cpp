// What becomes of the demo's stack of four layers on the way from file to task.
#include "compile/plan.h"

#include <gtest/gtest.h>

#include "onnx/load.h"
#include "session/engine.h"

namespace rondel::runtime {
namespace {

class PlanTest : public testing::Test {
 protected:
  std::shared_ptr<const Plan> plan_for(Index steps, Index batch = 1) {
    const std::vector<Tensor> inputs{Tensor(DType::kFloat32, {steps, batch, 1})};
    const Arguments arguments = arguments_of(inputs);
    PlanRequest request{arguments, &engine.model()};
    PlanRunner runner(1);
    return engine.planner().resolve(request, runner);
  }

  // The model's only loop.
  Program loop_for(Index steps) {
    std::vector<Program> nets;
    const auto plan = plan_for(steps);
    for (std::size_t op = 0; op < plan->program.flat().ops.size(); ++op) {
      for (const auto& net : plan->program.compiled(op).nets) nets.push_back(*net);
    }
    EXPECT_EQ(nets.size(), 1);
    return nets.at(0);
  }

  Engine engine{onnx::load_file(RONDEL_DEMO_MODEL),
                {.threads = 2, .strategy = Strategy::kWavefront}};
};

TEST_F(PlanTest, StackedLayersBecomeOneStepNetThatOverlaps) {
  const Program loop = loop_for(1000);
  const sched::Schedule& schedule = loop.arrangement().schedule;
  EXPECT_EQ(loop.arrangement().seats, 2);
  EXPECT_GT(schedule.block_steps(), 4);
  EXPECT_EQ(std::ranges::count(loop.net().output_flows, ir::Flow::kForward), 1);
  ASSERT_EQ(schedule.chains().size(), 4);
  for (const sched::Chain& layer : schedule.chains()) {
    EXPECT_FALSE(layer.stages.at(0).recurrent) << "the input projection is hoisted";
    EXPECT_TRUE(layer.stages.at(1).recurrent && !layer.stages[1].stepwise) << "the cell is fused";
  }
}

TEST_F(PlanTest, ALoopsMemoryDoesNotGrowWithT) {
  const Index bytes = loop_for(1000000).arena_bytes();
  EXPECT_EQ(loop_for(10000000).arena_bytes(), bytes);
  EXPECT_LT(bytes, 8 << 20);
}

TEST_F(PlanTest, OnePlanServesEveryLengthThatPassesItsGuards) {
  const auto first = plan_for(50, 2);
  for (const Index steps : {2, 3, 49, 64, 65, 700}) {
    const auto plan = plan_for(steps, 3);
    EXPECT_EQ(plan->source, first->source) << steps;
    EXPECT_EQ(plan->output_types[0].shape[0], steps);
  }
  EXPECT_NE(plan_for(1, 2)->source, first->source) << "a single step needs no loop";
}

TEST_F(PlanTest, PlansAreKeptUntilTheyAreTheLeastRecentlyUsed) {
  const auto plan = plan_for(2);
  PlanCache cache;
  for (Index key = 0; key <= Index{PlanCache::kCapacity}; ++key) {
    cache.keep({key}, plan);
    ASSERT_EQ(cache.find({0}, plan->lengths), plan);
  }
  EXPECT_EQ(cache.find({1}, plan->lengths), nullptr);
  EXPECT_EQ(cache.find({2}, plan->lengths), plan);
}

TEST(WeightCache, PlansShareOnePackedCopyWhileAnyHoldsIt) {
  ops::WeightCache cache;
  const Tensor weights = Tensor::zeros(DType::kFloat32, {4, 4});
  auto packed = cache.packed(weights, {4, 4, 4, 1}, 1, kernels::select_kernels());
  EXPECT_EQ(cache.packed(weights.view({4, 4}), {4, 4, 4, 1}, 1, kernels::select_kernels()), packed);
  EXPECT_NE(cache.packed(weights, {4, 4, 1, 4}, 1, kernels::select_kernels()), packed);
  const std::weak_ptr<const ops::PackedWeights> watched = packed;
  packed.reset();
  EXPECT_TRUE(watched.expired());
}

}  // namespace
}  // namespace rondel::runtime
