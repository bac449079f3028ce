#include "rondel/dependency_graph.h"

#include "expect_error.h"
#include "graph/test_graphs.h"

namespace rondel {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

DependencyGraph branching_graph() {
  return {8, {{0, {1}, {3, 4}}, {1, {3}, {5}}, {2, {5, 6}, {7}}, {3, {4}, {6}}, {4, {0, 5}, {2}}}};
}

TEST(DependencyGraph, MergePointsJoinPartsThatAreExpandedApart) {
  DependencyGraph graph;
  const auto for_point = [&](MergePoint point) { return graph.add_tensor(point); };
  EXPECT_THAT((std::vector{for_point(0), for_point(1), graph.add_tensor(), graph.add_tensor(),
                           for_point(2)}),
              ElementsAre(0, 1, 2, 3, 4));
  EXPECT_THAT((std::vector{for_point(3), for_point(2), for_point(4)}), ElementsAre(5, 4, 6));
  EXPECT_EQ(graph.merge_points(), (std::map<int, int>{{0, 0}, {1, 1}, {2, 4}, {3, 5}, {4, 6}}));
  graph.update_merge_point(2, 3);
  EXPECT_EQ(for_point(2), 3);
  EXPECT_THAT([&] { graph.update_merge_point(9, 3); }, refuses_with("no merge point 9"));
}

TEST(DependencyGraph, SortsFirstReadyFirstAndFindsPaths) {
  const DependencyGraph graph = branching_graph();
  EXPECT_EQ(
      graph.topological_order(),
      (std::vector<OperatorPack>{
          {0, {1}, {3, 4}}, {1, {3}, {5}}, {3, {4}, {6}}, {4, {0, 5}, {2}}, {2, {5, 6}, {7}}}));
  EXPECT_TRUE(graph.path_from_tensor(3, 2) && graph.path_from_tensor(1, 4));
  EXPECT_TRUE(graph.path_from_operator(0, 2) && graph.path_from_operator(2, 2));
  EXPECT_FALSE(graph.path_from_tensor(2, 4) || graph.path_from_tensor(0, 2));
  EXPECT_FALSE(graph.path_from_operator(2, 0) || graph.path_from_operator(2, 4));
}

TEST(DependencyGraph, KnowsItsEndsAndNeighbours) {
  const DependencyGraph graph = branching_graph();
  EXPECT_THAT(graph.root_operators(), ElementsAre(0));
  EXPECT_THAT(graph.sink_operators(), ElementsAre(2, 4));
  EXPECT_THAT(graph.source_tensors(), ElementsAre(0, 1));
  EXPECT_THAT(graph.sink_tensors(), ElementsAre(2, 7));
  EXPECT_THAT(graph.predecessors(2), ElementsAre(1, 3));
  EXPECT_THAT(graph.successors(1), ElementsAre(2, 4));
  EXPECT_FALSE(graph.is_source(99) || graph.is_sink(-1));
  EXPECT_THAT(graph.operators_feeding(std::vector{2}), ElementsAre(true, true, false, false, true));
}

TEST(DependencyGraph, RefusesACycleAndStaysAsItWas) {
  EXPECT_THROW(DependencyGraph(4, {{0, {0, 1}, {2}}, {1, {2}, {1, 3}}}), CycleError);
  EXPECT_THROW(DependencyGraph(3, {}).add_operator({0, 2}, {1, 2}), CycleError);
  DependencyGraph line(2, {{0, {0}, {1}}});
  EXPECT_THROW(line.add_operator({1}, {0}), CycleError);
  EXPECT_EQ(line, DependencyGraph(2, {{0, {0}, {1}}}));

  DependencyGraph graph = branching_graph();
  EXPECT_THROW(graph.add_operator({7}, {1}), CycleError);
  EXPECT_THROW(graph.link_input(0, 7), CycleError);
  EXPECT_THROW(graph.link_input(0, 3), CycleError);
  EXPECT_THROW(graph.link_output(2, 4), CycleError);
  EXPECT_EQ(graph, branching_graph());
  graph.link_input(4, 7);
  graph.link_output(3, 5);  // A second producer.
  EXPECT_THAT(graph.predecessors(4), ElementsAre(1, 3, 2));
  EXPECT_NE(graph, branching_graph());
}

TEST(DependencyGraph, APathQueryVisitsEachNodeOnce) {
  std::string diamonds = "y > unreachable";
  for (int i = 0; i < 400; ++i) diamonds += "; x > a; x > b; a b > x";
  const DependencyGraph graph = parse_graph(diamonds).graph;
  EXPECT_FALSE(graph.path_from_operator(1, 0) || graph.path_from_operator(0, 1200));
  EXPECT_TRUE(graph.path_from_operator(1, 1200));
}

TEST(DependencyGraph, NeverGivesAnIdTwice) {
  DependencyGraph graph(std::vector{0, 1, 5});
  EXPECT_EQ(graph.add_tensor(7), 6);
  const OperatorId op = graph.add_operator({0, 6}, {1});
  graph.remove_tensor(6);
  EXPECT_THAT(graph.merge_points(), IsEmpty());
  EXPECT_EQ(graph.add_tensor(7), 7);
  EXPECT_EQ(graph.inputs(op).size(), 1);
  graph.remove_operator(op);
  EXPECT_THAT(graph.tensors(), ElementsAre(0, 1, 5, 7));
  EXPECT_TRUE(graph.is_source(1) && graph.is_sink(1));
  graph.remove_tensor(7);
  EXPECT_EQ(graph, DependencyGraph(std::vector{0, 1, 5})) << "the counters are no part of equality";
  EXPECT_EQ(graph.add_operator({0}, {1}), op + 1);
}

TEST(DependencyGraph, RefusesAnUnknownIdButTakesARepeatedInput) {
  DependencyGraph graph(2, {});
  EXPECT_THAT([&] { graph.add_operator({0}, {2}); }, refuses_with("no tensor 2"));
  EXPECT_THAT([&] { graph.link_input(0, 0); }, refuses_with("no operator 0"));
  EXPECT_THAT([&] { graph.remove_tensor(-1); }, refuses_with("no tensor -1"));
  EXPECT_EQ(graph, DependencyGraph(2, {}));
  graph.add_operator({0, 0}, {1});
  EXPECT_EQ(graph.topological_order(), (std::vector<OperatorPack>{{0, {0, 0}, {1}}}));
}

TEST(DependencyGraph, RestoresAnOrderHoweverManyMovesThatTakes) {
  const DependencyGraph line = parse_graph("x > a; a > b; b > c; x > d").graph;
  EXPECT_THAT(line.restore_order(std::vector{2, 0, 1}), ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(line.restore_order(std::vector{3, 2}), ElementsAre(3, 0, 1, 2));
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937 rng(seed);
    const DependencyGraph graph = random_graph(rng);
    std::vector<OperatorId> listed = graph.operators();
    std::ranges::shuffle(listed, rng);
    listed.resize(listed.size() * 3 / 4);
    const std::vector<OperatorId> order = graph.restore_order(listed);
    ASSERT_TRUE(is_valid_order(graph, order)) << "seed " << seed;
    ASSERT_EQ(graph.restore_order(order), order) << "seed " << seed;
  }
}

}  // namespace
}  // namespace rondel
