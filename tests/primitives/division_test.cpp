// Each scheme changes the pieces of work that reach the kernels, and no bit of the result.
#include "primitives/division.h"

#include <set>

#include "compile/planner.h"
#include "expect_error.h"
#include "primitives/weight_cache.h"
#include "rondel/builder.h"
#include "rondel/session.h"
#include "test_tensors.h"

namespace rondel {
namespace {

// Rows, then columns or units.
using Pieces = std::multiset<std::pair<Index, Index>>;

// The real kernels, with a record of the shape of each product and cell step.
class Spy {
 public:
  static Pieces pieces_of(const Model& model, const std::vector<Tensor>& inputs) {
    kernels::Kernels table = real();
    table.gemm = [](const kernels::Gemm& g) noexcept {
      note(g.rows, g.columns);
      real().gemm(g);
    };
    table.cell = [](const kernels::CellStep& s) noexcept {
      note(s.rows, s.units);
      real().cell(s);
    };
    ops::WeightCache cache;
    const runtime::Arguments arguments = runtime::arguments_of(inputs);
    runtime::PlanRequest request{arguments, &model.contents()};
    runtime::PlanRunner runner(1);
    const auto plan = runtime::Planner({table, cache, 1}, {}).resolve(request, runner);
    (void)runner.run_to_tensors(*plan, arguments, nullptr);
    return std::exchange(seen, {});
  }

 private:
  static const kernels::Kernels& real() { return *kernels::runnable_kernels()[0]; }
  static void note(Index rows, Range across) { seen.emplace(rows, across.size()); }
  static inline Pieces seen;
};

// x is [steps, batch, 5]. The node is called "node", and "rows" has an integer for each row.
Model one_node(std::mt19937& rng, const std::string& type, Index units) {
  GraphBuilder graph;
  const Value x = graph.input({"x"});
  graph.input({"rows", DType::kInt32});
  const auto weights = [&](const Shape& shape) {
    return graph.constant(random_tensor(rng, shape));
  };
  const Index rows = units * (type == "LSTM" ? 4 : (type == "GRU" ? 3 : 1));
  const Value y =
      type == "MatMul"
          ? graph.op(type, {x, weights({5, units})}, {.name = "node"})
          : graph.op(type, {x, weights({1, rows, 5}), weights({1, rows, units})}, {.name = "node"});
  graph.output("y", graph.op("Tanh", {graph.op("Add", {y, weights({units})})}));
  return graph.build();
}

Model annotated(Model model, const Annotation& annotation) {
  model.annotate("node", annotation);
  return model;
}

TEST(Division, EachSchemeMakesItsOwnTasks) {
  std::mt19937 rng(0);
  const Model product = one_node(rng, "MatMul", 64);
  const std::vector<Tensor> inputs{random_tensor(rng, {10, 4, 5}),
                                   Tensor::copy_of<std::int32_t>({4}, {10, 2, 2, 2})};
  const auto pieces = [&](const Annotation& annotation) {
    return Spy::pieces_of(annotated(product, annotation), inputs);
  };
  const auto each_step = [](std::initializer_list<Index> row_counts) {
    Pieces all;
    for (int step = 0; step < 10; ++step) {
      for (const Index rows : row_counts) all.emplace(rows, 64);
    }
    return all;
  };
  EXPECT_EQ(pieces({}), (Pieces{{40, 64}}));
  EXPECT_EQ(pieces({.scheme = Scheme::kShardByNumber, .count = 2}), (Pieces{{40, 32}, {40, 32}}));
  EXPECT_EQ(pieces({.scheme = Scheme::kSplitByLength, .count = 2}), (Pieces{{20, 64}, {20, 64}}));
  // Half of the 16 live rows are in the first two steps.
  EXPECT_EQ(pieces({.scheme = Scheme::kSplitByLength, .count = 2, .length = "rows"}),
            (Pieces{{8, 64}, {32, 64}}));
  EXPECT_EQ(pieces({.scheme = Scheme::kSplitByBatch, .count = 2}), each_step({2, 2}));
  EXPECT_EQ(pieces({.scheme = Scheme::kShard, .count = 64, .key = "rows"}), each_step({1, 3}));

  const Model lstm = one_node(rng, "LSTM", 64);
  const auto steps_with = [&](const Annotation& annotation, Index rows, Index units) {
    return Spy::pieces_of(annotated(lstm, annotation), inputs).count({rows, units});
  };
  EXPECT_EQ(steps_with({}, 4, 64), 10);
  EXPECT_EQ(steps_with({.scheme = Scheme::kShardByNumber, .count = 2}, 4, 32), 20);
  EXPECT_EQ(steps_with({.scheme = Scheme::kSplitByBatch, .count = 4}, 1, 64), 40);
  EXPECT_EQ(steps_with({.scheme = Scheme::kShard, .count = 64, .key = "rows"}, 3, 64), 10);
}

TEST(Division, NoSchemeChangesABit) {
  for (unsigned seed = 0; seed < 160; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 rng(seed);
    const auto pick = [&](int low, int high) {
      return std::uniform_int_distribution(low, high)(rng);
    };
    const std::string type = std::array{"MatMul", "LSTM", "GRU", "RNN"}[pick(0, 3)];
    const Model plain = one_node(rng, type, pick(1, 70));
    const Index steps = pick(0, 12);
    std::vector<std::int32_t> rows(pick(1, 9));
    for (std::int32_t& value : rows) value = pick(-2, 14);
    const NamedTensors feeds{{"x", random_tensor(rng, {steps, std::ssize(rows), 5})},
                             {"rows", Tensor::copy_of({std::ssize(rows)}, rows)}};
    const auto expected = Session(plain, {.threads = 1}).run(feeds);

    for (const Scheme scheme :
         {Scheme::kSplitByBatch, Scheme::kSplitByLength, Scheme::kShard, Scheme::kShardByNumber}) {
      if (scheme == Scheme::kSplitByLength && type != "MatMul") continue;
      const Annotation annotation{
          .scheme = scheme,
          .count = pick(0, 7),
          .key = scheme == Scheme::kShard ? "rows" : "",
          .length = scheme == Scheme::kSplitByLength && pick(0, 1) == 0 ? "rows" : ""};
      const Session session(annotated(plain, annotation),
                            {.threads = pick(1, 4), .strategy = static_cast<Strategy>(pick(0, 3))});
      ASSERT_TRUE(same_bits(session.run(feeds), expected)) << name_of(scheme);
    }
  }
}

TEST(Division, OneThatCannotApplySaysWhy) {
  std::mt19937 rng(0);
  const Model product = one_node(rng, "MatMul", 8);
  const auto run = [](const Model& model, const Annotation& annotation,
                      const Shape& shape = {3, 2, 5}) {
    return [=] {
      (void)Session(annotated(model, annotation))
          .run({{"x", Tensor::zeros(DType::kFloat32, shape)},
                {"rows", Tensor::zeros(DType::kInt32, {7})}});
    };
  };
  EXPECT_THAT(run(one_node(rng, "GRU", 8), {.scheme = Scheme::kSplitByLength}),
              refuses_with("'node' (GRU)", "carries state"));
  EXPECT_THAT(run(product, {.scheme = Scheme::kShard}), refuses_with("needs a key"));
  EXPECT_THAT(run(product, {.scheme = Scheme::kShard, .key = "id"}),
              refuses_with("no tensor 'id'"));
  EXPECT_THAT(run(product, {.scheme = Scheme::kShard, .key = "rows"}),
              refuses_with("each of 2 rows", "int32 [7]"));
  EXPECT_THAT(run(product, {.scheme = Scheme::kShard, .key = "node"}), refuses_with("cycle"));
  EXPECT_THAT(run(product, {.scheme = Scheme::kSplitByBatch, .length = "rows"}),
              refuses_with("only split_by_length"));
  EXPECT_THAT(run(product, {.scheme = Scheme::kSplitByBatch, .count = 65}),
              refuses_with("0 to 64, got 65"));
  EXPECT_THAT(run(product, {.scheme = Scheme::kSplitByBatch, .axis = 2}),
              refuses_with("no batch axis 2"));
  EXPECT_THAT(run(product, {.scheme = Scheme::kSplitByLength}, {2, 5}),
              refuses_with("[2, 5] has no time axis"));
  EXPECT_THAT(run(product, {.count = 2}), refuses_with("needs a scheme"));
  EXPECT_THAT(run(product, {.device = "cuda:0"}),
              refuses_with("'node'", "expected a device of 'cpu', got 'cuda:0'"));
  Model other = product;
  EXPECT_THAT([&] { other.annotate(other.nodes().back().name, {.scheme = Scheme::kSplitByBatch}); },
              refuses_with("(Tanh)", "apply to MatMul"));
  EXPECT_THAT([&] { other.annotate("absent", {}); },
              refuses_with("one node named 'absent', got 0"));
}

}  // namespace
}  // namespace rondel
