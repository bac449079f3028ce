// What becomes of the demo's stack of four layers on the way from file to task.
#include "compile/plan.h"

#include <gtest/gtest.h>

#include "onnx/load.h"
#include "session/engine.h"

namespace rondel::runtime {
namespace {

class PlanTest : public testing::Test {
 protected:
  std::shared_ptr<const Plan> plan_for(Index steps) {
    const Inputs inputs{Tensor(DType::kFloat32, {steps, 1, 1})};
    PlanRequest request{inputs};
    return engine.resolve(request);
  }

  // The model's only loop.
  Program loop_for(Index steps) {
    std::vector<std::shared_ptr<const ir::StepNet>> nets;
    const auto plan = plan_for(steps);
    for (const ir::Node& node : plan->program.net().body.nodes) {
      if (auto net = std::dynamic_pointer_cast<const ir::StepNet>(node.operation))
        nets.push_back(net);
    }
    EXPECT_EQ(nets.size(), 1);
    return {nets.at(0), engine.target(), {Strategy::kWavefront}};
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

TEST_F(PlanTest, PlansAreReusedUntilTheyAreTheLeastRecentlyUsed) {
  const auto kept = plan_for(2);
  const auto dropped = plan_for(3);
  for (Index i = 0; i < Index{PlanCache::kCapacity}; ++i) {
    plan_for(4 + i);
    ASSERT_EQ(plan_for(2), kept);
  }
  EXPECT_NE(plan_for(3), dropped);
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
