// What only C++ can reach. tests/python/test_gradients.py holds the numbers to finite differences.
#include <thread>

#include "expect_error.h"
#include "onnx/load.h"
#include "rondel/builder.h"
#include "rondel/session.h"
#include "session/engine.h"
#include "test_tensors.h"

namespace rondel {
namespace {

// y[t] = Scale(y[t - 1], x[t]), which multiplies them.
Session running_product(bool has_gradient) {
  GraphBuilder graph;
  StepNetBuilder net = graph.step_net();
  const State y = net.state(graph.input({"start"}));
  net.update(y, net.op("Scale", {net.link(y), net.sequence(graph.input({"x"}))}, {.name = "own"}));
  graph.output("y", net.final_value(y));
  CustomKernel kernel{.outputs = {{DType::kFloat32, {}}}, .run = [](const Operands& io) {
                        io.output<float>(0)[0] = io.input<float>(0)[0] * io.input<float>(1)[0];
                      }};
  if (has_gradient) {
    kernel.gradient = [](const Operands& io) {
      for (const int i : {0, 1})
        io.output<float>(i)[0] += io.input<float>(3)[0] * io.input<float>(1 - i)[0];
    };
  }
  return Session(graph.build(),
                 {.operators = {{"Scale", [kernel](const OperatorSite&) { return kernel; }}}});
}

TEST(Gradients, ACustomOperatorSuppliesItsOwn) {
  const NamedTensors feeds{{"start", Tensor::copy_of<float>({}, {2})},
                           {"x", Tensor::copy_of<float>({3}, {3, 5, 7})}};
  const NamedTensors given{{"y", Tensor::copy_of<float>({}, {10})}};
  const NamedTensors found = running_product(true).gradients(feeds, given, {"x", "start"});
  EXPECT_THAT(found.at("start").values<float>()[0], 1050);
  const std::span<const float> of_x = found.at("x").values<float>();
  EXPECT_THAT(std::vector(of_x.begin(), of_x.end()), testing::ElementsAre(700, 420, 300));
  EXPECT_THAT([&] { (void)running_product(false).gradients(feeds, given, {"x"}); },
              refuses_with("node 'own' (Scale)", "no gradient"));
}

TEST(Gradients, AStackRunsBackwardsAsOneNetWhoseLayersOverlap) {
  const runtime::Engine engine(onnx::load_file(RONDEL_DEMO_MODEL),
                               {.threads = 4, .strategy = Strategy::kWavefront}, {},
                               runtime::GradientSpec{{0}});
  const std::vector<Tensor> inputs{Tensor::zeros(DType::kFloat32, {500, 1, 1})};
  const runtime::Arguments arguments = runtime::arguments_of(inputs);
  runtime::PlanRequest request{arguments, &engine.model()};
  runtime::PlanRunner runner(1);
  const auto plan = engine.planner().resolve(request, runner);
  std::vector<std::shared_ptr<const runtime::Program>> nets;
  for (const runtime::FlatOp& op : plan->source->backward->program.flat().ops)
    nets.insert(nets.end(), op.nets.begin(), op.nets.end());
  ASSERT_EQ(nets.size(), 1);
  EXPECT_TRUE(nets[0]->runs_backwards());
  EXPECT_EQ(nets[0]->arrangement().seats, 4);
}

TEST(Gradients, ThreadsShareATapeAndAWeightSet) {
  std::mt19937 rng(0);
  const NamedTensors feeds{{"signal", random_tensor(rng, {9, 1, 1})}};
  const NamedTensors given{{"probabilities", random_tensor(rng, {9, 1, 38})}};
  const Session first(std::filesystem::path(RONDEL_DEMO_MODEL),
                      {.threads = 2, .strategy = Strategy::kWavefront});
  const Session same = first.with_weights(first.weights());
  const Tape tape = Session(std::filesystem::path(RONDEL_DEMO_MODEL)).record(feeds);
  const std::string name = "onnx::LSTM_345";
  const Tensor wanted = first.gradients(feeds, given).at(name);
  std::vector<std::jthread> threads(3);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      EXPECT_TRUE(same_bits({tape.gradients(given).at(name)}, {wanted}));
      EXPECT_TRUE(same_bits({same.gradients(feeds, given).at(name)}, {wanted}));
      EXPECT_TRUE(same_bits(same.run(feeds), first.run(feeds)));
    });
  }
}

}  // namespace
}  // namespace rondel
