#include "graph/dependency_graph.h"

#include "expect_error.h"

namespace rondel::graph {
namespace {

using testing::ElementsAre;

DependencyGraph with_tensors(int count) {
  DependencyGraph graph;
  while (graph.tensor_count() < count) graph.add_tensor();
  return graph;
}

DependencyGraph branching_graph() {
  DependencyGraph graph = with_tensors(8);
  graph.add_operator({1}, {3, 4});
  graph.add_operator({3}, {5});
  graph.add_operator({5, 6}, {7});
  graph.add_operator({4}, {6});
  graph.add_operator({0, 5}, {2});
  return graph;
}

TEST(DependencyGraph, OrdersProducersFirst) {
  EXPECT_THAT(branching_graph().topological_order(), ElementsAre(0, 1, 3, 2, 4));
}

TEST(DependencyGraph, FindsWhatATensorNeeds) {
  const std::vector<TensorId> wanted{2};
  EXPECT_THAT(branching_graph().operators_feeding(wanted),
              ElementsAre(true, true, false, false, true));
  EXPECT_THAT(branching_graph().consumers(5).size(), 2);
}

TEST(DependencyGraph, LeavesACycleOutOfTheOrder) {
  DependencyGraph graph = with_tensors(5);
  graph.add_operator({0, 1}, {2});
  graph.add_operator({2}, {1, 3});
  graph.add_operator({0, 0}, {4});
  EXPECT_THAT(graph.topological_order(), ElementsAre(2));
}

TEST(DependencyGraph, RefusesAnUnknownIdAndStaysAsItWas) {
  DependencyGraph graph = with_tensors(1);
  EXPECT_THAT([&] { graph.add_operator({0}, {1}); }, refuses_with("no tensor 1"));
  EXPECT_THAT([&] { (void)graph.inputs(0); }, refuses_with("no operator 0"));
  EXPECT_TRUE(graph.consumers(0).empty());
}

}  // namespace
}  // namespace rondel::graph
