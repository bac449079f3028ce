#include <gmock/gmock.h>

#include "kernels/emulated.h"
#include "rondel/builder.h"
#include "session/engine.h"
#include "test_tensors.h"

namespace rondel {
namespace {

// The widest vectors too, which the processor may lack.
TEST(Gradients, EveryTableOfKernelsGivesTheSame) {
  std::mt19937 rng(0);
  GraphBuilder graph;
  Value x = graph.input({"x"});
  std::vector<Tensor> inputs{random_tensor(rng, {3, 2, 19})};
  runtime::GradientSpec spec{{0}};
  for (const auto& [type, gates, attributes] :
       {std::tuple("LSTM", 4, Attributes{}),
        std::tuple("GRU", 3, Attributes{{"linear_before_reset", std::int64_t{1}}}),
        std::tuple("GRU", 3, Attributes{}), std::tuple("RNN", 1, Attributes{})}) {
    const Value weights = graph.input({"w" + std::to_string(inputs.size())});
    spec.inputs.push_back(static_cast<int>(inputs.size()));
    inputs.emplace_back(random_tensor(rng, {1, gates * 19, 19}));
    x = graph.op("Squeeze", {graph.op(type, {x, weights, weights}, {attributes})});
  }
  graph.output("y", x);
  const runtime::Engine engine(graph.build().contents(), {.threads = 1}, {}, spec);
  const Tensor given = random_tensor(rng, {3, 2, 19});

  std::vector<float> first;
  for (const kernels::Kernels* table : kernels::tables_under_test()) {
    const ops::Target target{
        .kernels = *table, .weights = engine.target().weights, .for_gradients = true};
    const runtime::Arguments arguments = runtime::arguments_of(inputs);
    runtime::PlanRequest request{arguments, &engine.model()};
    runtime::PlanRunner runner(1);
    const auto plan = runtime::Planner(target, {}, spec).resolve(request, runner);
    const std::vector<Tensor> results = runner.run_to_tensors(*plan, arguments, nullptr);
    std::vector<Tensor> kept(results.begin() + 1, results.end());
    kept.emplace_back(given);
    std::vector<float> all;
    for (const Tensor& gradient :
         runner.run_to_tensors(*plan->source->backward, runtime::arguments_of(kept), nullptr))
      std::ranges::copy(gradient.values<float>(), std::back_inserter(all));
    if (first.empty()) first = all;
    EXPECT_THAT(all, testing::Pointwise(testing::FloatNear(1e-5F), first)) << table->name;
  }
}

}  // namespace
}  // namespace rondel
