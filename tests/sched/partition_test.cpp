#include "rondel/partition.h"

#include <random>
#include <set>

#include "expect_error.h"
#include "graph/test_graphs.h"

namespace rondel {
namespace {

using Lists = std::vector<std::vector<int>>;

std::vector<OperatorNode> nodes_of(const Lists& parents,
                                   const std::vector<int>& asynchronous = {}) {
  std::vector<OperatorNode> nodes;
  for (const std::vector<int>& own : parents) nodes.push_back({own});
  for (const int op : asynchronous) nodes[op].is_async = true;
  return nodes;
}

// In order of their first operators.
Lists members(const std::vector<OperatorNode>& nodes, Partition partition) {
  Lists lists;
  for (const ChainNode& chain : partition_graph(nodes, partition)) lists.push_back(chain.operators);
  std::ranges::sort(lists);
  return lists;
}

const Lists kJoin{{}, {}, {0, 1}, {2}};
const Lists kDiamond{{}, {0}, {0}, {1, 2}};

TEST(Partition, Chains) {
  const auto chains = [](const std::vector<OperatorNode>& nodes) {
    return members(nodes, Partition::kChains);
  };
  EXPECT_EQ(chains(nodes_of({{}, {0}})), (Lists{{0, 1}}));
  EXPECT_EQ(chains(nodes_of({{}, {0}, {1}, {}, {3}, {4}})), (Lists{{0, 1, 2}, {3, 4, 5}}));
  EXPECT_EQ(chains(nodes_of({{}, {0}, {0}})), (Lists{{0}, {1}, {2}})) << "a fork";
  EXPECT_EQ(chains(nodes_of(kJoin)), (Lists{{0}, {1}, {2, 3}}));
  EXPECT_EQ(chains(nodes_of({{}, {0}, {0}, {2, 0}})), (Lists{{0}, {1}, {2, 3}})) << "a shortcut";
  EXPECT_EQ(chains({{{}, 0}, {{0}, 1}, {{1}, 1}, {{2}, 2}}), (Lists{{0}, {1, 2}, {3}}))
      << "devices";
  EXPECT_EQ(chains(nodes_of({{}, {0}, {1}}, {1})), (Lists{{0, 1}, {2}})) << "asynchronous";
}

TEST(Partition, APerceptronWithItsBackwardPassIsOneChain) {
  const auto name = [](const char* stem, int layer) {
    return " " + (stem + std::to_string(layer)) + " ";
  };
  std::string net;
  for (int i = 1; i <= 5; ++i)
    net += name("a", i - 1) + name("w", i) + ">" + name("z", i) + ";" + name("z", i) + ">" +
           name("a", i) + ";";
  net += "a5 label > e; e > loss; loss > one; e one > de; a5 label de > da5";
  for (int i = 5; i >= 1; --i) {
    net += ";" + name("a", i) + name("da", i) + ">" + name("dz", i) + ";" + name("a", i - 1) +
           name("w", i) + name("dz", i) + ">" + name("dw", i) + name("da", i - 1);
  }
  const DependencyGraph graph = parse_graph(net).graph;
  Lists parents;
  for (const OperatorId op : graph.operators()) parents.push_back(graph.predecessors(op));
  ASSERT_EQ(parents.size(), 25);
  EXPECT_EQ(members(nodes_of(parents), Partition::kChains).size(), 1);
}

TEST(Partition, Groups) {
  const auto groups = [](const Lists& parents, const std::vector<int>& asynchronous) {
    return members(nodes_of(parents, asynchronous), Partition::kGroups);
  };
  EXPECT_EQ(groups({}, {}), Lists{});
  EXPECT_EQ(groups(kDiamond, {}), (Lists{{0, 1, 2, 3}}));
  EXPECT_EQ(groups({{}, {}, {0}}, {0, 1, 2}), (Lists{{0}, {1}, {2}}));
  EXPECT_EQ(groups(kDiamond, {2}), (Lists{{0, 1}, {2}, {3}}));
  EXPECT_EQ(groups(kJoin, {2}), (Lists{{0, 1}, {2}, {3}}));
  EXPECT_EQ(groups({{}, {0}, {1}, {}, {0, 3}, {4}, {3}, {}, {3, 7}}, {0, 1, 7, 8}),
            (Lists{{0}, {1}, {3, 6}, {4, 2, 5}, {7}, {8}}));
}

TEST(Partition, GivesTheChainGraph) {
  const std::vector<ChainNode> chains = partition_graph(nodes_of(kJoin), Partition::kChains);
  EXPECT_EQ((Lists{chains[0].children, chains[1].children, chains[2].parents}),
            (Lists{{2}, {2}, {0, 1}}));
  EXPECT_THAT([] { (void)partition_graph(nodes_of({{0}}), Partition::kChains); },
              refuses_with("listed before it"));
}

TEST(Partition, KeepsEveryDependencyAndMakesNoCycle) {
  for (unsigned seed = 0; seed < 600; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 rng(seed);
    std::vector<OperatorNode> nodes(rng() % 40);
    for (int op = 1; op < std::ssize(nodes); ++op) {
      nodes[op] = {{}, rng() % 8 == 0 ? 1 : 0, rng() % 6 == 0};
      for (auto i = rng() % 3; i > 0; --i)
        nodes[op].parents.push_back(op - 1 - static_cast<int>(rng() % std::min(op, 4)));
    }
    const std::vector<ChainNode> chains = partition_graph(nodes, static_cast<Partition>(seed % 3));
    std::map<int, int> chain_of;
    for (int index = 0; index < std::ssize(chains); ++index) {
      std::set<int> parents;
      for (const int op : chains[index].operators) {
        for (const int parent : nodes[op].parents) {
          ASSERT_TRUE(chain_of.contains(parent)) << "a parent runs first";
          if (chain_of[parent] != index) parents.insert(chain_of[parent]);
        }
        ASSERT_TRUE(chain_of.emplace(op, index).second);
        ASSERT_TRUE(!nodes[op].is_async || op == chains[index].operators.back());
      }
      ASSERT_THAT(chains[index].parents, testing::ElementsAreArray(parents));
      for (const int parent : parents)
        ASSERT_THAT(chains[parent].children, testing::Contains(index));
    }
    ASSERT_EQ(chain_of.size(), nodes.size());
  }
}

}  // namespace
}  // namespace rondel
