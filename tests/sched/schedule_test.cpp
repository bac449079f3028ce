#include "sched/schedule.h"

#include "expect_error.h"
#include "sched/test_nets.h"

namespace rondel::sched {
namespace {

// Such as "[0 (1 2)]": brackets hold a chain, and parentheses a stage that goes step by step.
std::string chains_of(const NetSpec& net, const ChainPolicy& policy) {
  const Schedule schedule(net, policy);
  std::string text;
  for (const Chain& chain : schedule.chains()) {
    text += '[';
    for (const Stage& stage : chain.stages) {
      if (stage.stepwise) text += '(';
      for (const int op : stage.ops) text += std::to_string(op) + ' ';
      if (stage.stepwise) text.replace(text.size() - 1, 1, ") ");
    }
    text.back() = ']';
  }
  return text;
}

constexpr const char* kTwoLayers = "x > a; a h- > u; u > h; h > b; b g- > g";

TEST(Schedule, HoistsWhatIsOnNoCycle) {
  EXPECT_EQ(chains_of(parse_net(kTwoLayers), {.one_chain = true}), "[0 (1 2) 3 (4)]");
  EXPECT_EQ(chains_of(parse_net("h- > u; x > a; a u > h"), {.one_chain = true}), "[1 (0 2)]");
}

TEST(Schedule, GivesEachLayerAChain) {
  EXPECT_EQ(chains_of(parse_net(kTwoLayers), {.grain_ns = 0.5}), "[0 (1 2)][3 (4)]");
  EXPECT_EQ(chains_of(parse_net(kTwoLayers), {.grain_ns = 0.5, .detach_hoisted = true}),
            "[0][(1 2)][3][(4)]");
  EXPECT_EQ(chains_of(parse_net(kTwoLayers), {.grain_ns = 10}), "[0 (1 2) 3 (4)]");
  EXPECT_EQ(chains_of(parse_net("x > a; a > b; b > c"), {}), "[0 1 2]");
  EXPECT_EQ(chains_of(parse_net("x > a; x > b"), {}), "[0][1]");
}

TEST(Schedule, UsesThePartitionThatItIsGiven) {
  NetSpec diamond = parse_net("x > a; a > b; a > c; b c > y");
  EXPECT_EQ(chains_of(diamond, {Partition::kChains}), "[0][1][2][3]");
  EXPECT_EQ(chains_of(diamond, {Partition::kGroups}), "[0 1 2 3]");
  diamond.operators[2].is_async = true;
  EXPECT_EQ(chains_of(diamond, {Partition::kGroups}), "[0 1][2][3]");
  EXPECT_EQ(chains_of(diamond, {.one_chain = true}), "[0 1 2][3]");
  EXPECT_EQ(chains_of(parse_net("x > a; a > b"), {Partition::kSingleOperators}), "[0][1]");
}

TEST(Schedule, ASequentialOperatorTakesAWholeBlock) {
  NetSpec net = parse_net("x > a; a h- > h");
  net.operators[1].is_sequential = true;
  EXPECT_EQ(chains_of(net, {.grain_ns = 0.5}), "[0 1]");
}

TEST(Schedule, FindsACycleThroughAHundredThousandOperators) {
  constexpr int kCount = 100000;
  NetSpec net{std::vector(kCount, Storage::kPerStep), {}};
  for (int op = 0; op < kCount; ++op) {
    net.operators.push_back(
        {.reads = {op == 0 ? Access{kCount - 1, -1} : Access{op - 1}}, .writes = {{op}}});
  }
  EXPECT_EQ(Schedule(net, {}).chains().at(0).stages.at(0).ops.size(), kCount);
}

TEST(Schedule, RefusesAnImpossibleWindow) {
  Schedule schedule = finest_schedule("x > y", 1);
  EXPECT_THAT([&] { schedule.set_window(2, 1); }, refuses_with("1 to 1 steps"));
  EXPECT_THAT([&] { schedule.set_window(1, 0); }, refuses_with("got 1, 0 and 1"));
}

}  // namespace
}  // namespace rondel::sched
