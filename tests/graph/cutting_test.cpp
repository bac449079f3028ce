#include "rondel/cutting.h"

#include <map>

#include "expect_error.h"
#include "graph/test_graphs.h"

namespace rondel {
namespace {

using Groups = std::vector<std::vector<int>>;

// The converter absorbs the weights w and b.
Cut cut_of(const TestGraph& net) {
  return cut_graph(
      net.graph, {}, [&](OperatorId op) { return net.supported[op]; },
      [&](CutGroup& group) {
        std::erase_if(group.inputs,
                      [&](TensorId t) { return net.names[t] == "w" || net.names[t] == "b"; });
      });
}

TEST(Cutting, FindsTheLargestGroupsThatMakeNoCycle) {
  struct Case {
    const char* net;
    Groups groups;
    std::size_t operators_after;
  };
  for (const Case& c : {
           Case{"x w b > y", {{0}}, 1},
           Case{"!x > a; a w b > c; c w b > d; !d > y", {{1, 2}}, 3},
           Case{"!x > a; a > c; u > d; d > e; v c e > f; !f > y", {{1, 2, 3, 4}}, 3},
           Case{"x > a; a > c; !a > d; d > e; c > f; e > g; f g > h; !h > y",
                {{0, 1, 4}, {3, 5, 6}},
                4},
           Case{"x > a; !a > c; a c > y", {{0}, {2}}, 3},
           Case{"> c; x c > y", {{0, 1}}, 1},
           Case{"!x > y", {}, 1},
       }) {
    const Cut cut = cut_of(parse_graph(c.net));
    Groups groups;
    for (const CutGroup& group : cut.groups)
      std::ranges::sort(groups.emplace_back(group.operators));
    EXPECT_EQ(groups, c.groups) << c.net;
    EXPECT_EQ(cut.graph.operators().size(), c.operators_after) << c.net;
    EXPECT_TRUE(is_valid_order(cut.graph, cut.graph.operators())) << c.net;
  }
}

TEST(Cutting, AbsorbedWeightsLeaveTheGraph) {
  const Cut cut = cut_of(parse_graph("x w b > y"));
  EXPECT_EQ(cut.graph.source_tensors().size(), 1);
  EXPECT_EQ(cut.graph.sink_tensors().size(), 1);
}

TEST(Cutting, TwoVersionsOfANameAreTwoOutputs) {
  const TestGraph net = parse_graph("x > a; !a > c; x > a; !a c > y");
  const CutGroup group = cut_of(net).groups.at(0);
  ASSERT_EQ(group.outputs.size(), 2);
  EXPECT_EQ(net.names[group.outputs[0]] + net.names[group.outputs[1]], "aa");
}

TEST(Cutting, AConverterMayNotAddATensorOrDropANeededOne) {
  const TestGraph net = parse_graph("x > a; !a z > y");
  const auto cut_with = [&](const std::function<void(CutGroup&)>& convert) {
    (void)cut_graph(
        net.graph, {}, [&](OperatorId op) { return net.supported[op]; }, convert);
  };
  EXPECT_THAT([&] { cut_with([](CutGroup& g) { g.inputs.push_back(2); }); },
              refuses_with("may only drop"));
  EXPECT_THAT([&] { cut_with([](CutGroup& g) { g.outputs.clear(); }); },
              refuses_with("may only drop"));
}

using Memory = std::map<TensorId, std::size_t>;

// Throws if an input is not there yet.
void evaluate(const DependencyGraph& graph, OperatorId op, Memory& memory) {
  std::size_t hash = op;
  for (const TensorId input : graph.inputs(op)) hash = hash * 1000003 + memory.at(input);
  for (const TensorId output : graph.outputs(op)) memory[output] = ++hash;
}

TEST(Cutting, AnyCutComputesTheSameAndIsTheSameEveryTime) {
  for (unsigned seed = 0; seed < 500; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 rng(seed);
    const DependencyGraph graph = random_graph(rng);
    std::vector<TensorId> results = graph.sink_tensors();
    results.push_back(static_cast<TensorId>(rng() % graph.tensor_id_limit()));
    const auto supports = [mask = rng() | rng()](OperatorId op) { return (mask >> op & 1) != 0; };
    const Cut cut = cut_graph(graph, results, supports, [](CutGroup&) {});
    ASSERT_EQ(cut.graph, cut_graph(graph, results, supports, [](CutGroup&) {}).graph);

    Memory expected{{0, 10}, {1, 11}};
    Memory memory = expected;
    for (const OperatorPack& pack : graph.topological_order()) evaluate(graph, pack.op, expected);
    for (const OperatorId id : cut.graph.operators()) {
      const CutOperator op = cut.operators[id];
      Memory inside;  // Sees only what crosses the boundary.
      for (const TensorId input : cut.graph.inputs(id)) inside[input] = memory.at(input);
      for (const OperatorId member :
           op.is_group ? cut.groups[op.index].operators : std::vector{op.index}) {
        ASSERT_EQ(supports(member), op.is_group);
        evaluate(graph, member, inside);
      }
      for (const TensorId output : cut.graph.outputs(id)) memory[output] = inside.at(output);
    }
    for (const TensorId result : results) ASSERT_EQ(memory.at(result), expected.at(result));
  }
}

}  // namespace
}  // namespace rondel
