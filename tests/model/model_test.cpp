#include "rondel/model.h"

#include "expect_error.h"
#include "rondel/builder.h"
#include "rondel/session.h"
#include "test_tensors.h"

namespace rondel {
namespace {

using testing::HasSubstr;

// A GRU of 16 units from "x" to "y", which also gives its last state as "h".
Model gru_model(std::mt19937& rng, std::int64_t features) {
  GraphBuilder graph;
  const Value x = graph.input({"x", DType::kFloat32, {{{}, {1}, {features}}}});
  const auto gru =
      graph.op_with_outputs("GRU",
                            {x, graph.constant(random_tensor(rng, {1, 48, features})),
                             graph.constant(random_tensor(rng, {1, 48, 16}))},
                            2, {.attributes = {{"linear_before_reset", 1}}, .name = "gru"});
  graph.output(
      "y", graph.op("Squeeze", {gru[0], graph.constant(Tensor::copy_of<std::int64_t>({1}, {1}))}));
  graph.output("h", gru[1]);
  return graph.build();
}

TEST(Compose, TwoModelsBecomeOnePlanInWhichTheyOverlap) {
  std::mt19937 rng(0);
  const Model encoder = Model::load(RONDEL_DEMO_MODEL);
  const Model head = gru_model(rng, 38);
  const NamedTensors feeds{{"signal", random_tensor(rng, {200, 1, 1})}};
  const Session whole(compose(encoder, head, {{"x", "probabilities"}}),
                      {.threads = 2, .strategy = Strategy::kWavefront});
  EXPECT_TRUE(
      same_bits(whole.run(feeds), Session(head).run({{"x", Session(encoder).run(feeds)[0]}})));

  const PlanReport plan = whole.explain(feeds);
  ASSERT_EQ(plan.nets.size(), 2) << "one step net holds both";
  EXPECT_GT(plan.nets[1].blocks_in_flight, 1);
  EXPECT_EQ(std::ranges::count_if(plan.nets[1].operators, &OperatorReport::is_link), 4 * 2 + 1);
}

TEST(Compose, NamesWhatDoesNotFit) {
  std::mt19937 rng(0);
  const Model model = gru_model(rng, 16);
  EXPECT_THAT(
      [&] {
        (void)compose(model, model, {{"x", "y"}});
      },
      refuses_with("both models have an output 'h'", "prefix"));
  EXPECT_THAT(
      [&] {
        (void)compose(model, model, {{"x", "z"}});
      },
      refuses_with("('y', 'h'), got 'z'"));
  EXPECT_THAT(
      [&] {
        (void)compose(Model::load(RONDEL_DEMO_MODEL), model, {{"x", "probabilities"}});
      },
      refuses_with("expected float32 [?, 1, 16]", "38]"));
  Model twice = compose(model, model, {{"x", "y"}}, "top/");
  EXPECT_THAT(twice.get_outputs(), testing::ElementsAre(testing::Field(&TensorInfo::name, "top/y"),
                                                        testing::Field(&TensorInfo::name, "top/h"),
                                                        testing::Field(&TensorInfo::name, "h")));
  EXPECT_NO_THROW(twice.annotate("top/gru", {.components = {"top"}}));
}

TEST(Model, AnAnnotationKeepsItsDeviceAndTheNodesDefinition) {
  std::mt19937 rng(0);
  const Model original = gru_model(rng, 4);
  Model model = original;
  const Annotation annotation{.device = "cuda:1", .components = {"encoder", "layer0"}};
  model.annotate("gru", annotation);
  const NodeInfo node = model.nodes().at(0);
  EXPECT_EQ(node.annotation, annotation);
  EXPECT_EQ(node.annotation.device_type(), DeviceType::kCuda);
  EXPECT_EQ(node.type, "GRU");
  EXPECT_EQ(node.inputs.at(0), "x");
  EXPECT_EQ(std::get<std::int64_t>(node.attributes.at("linear_before_reset")), 1);
  EXPECT_EQ(original.nodes().at(0).annotation.device_type(), DeviceType::kCpu);
  EXPECT_EQ(Annotation{.device = "npu"}.device_type(), DeviceType::kBackend);
}

TEST(Model, PicturesClusterComponentsAndDashRecurrences) {
  std::mt19937 rng(0);
  Model model = gru_model(rng, 4);
  model.annotate("gru", {.components = {"encoder", "layer0"}});
  const std::string plan = Session(model).explain({{"x", random_tensor(rng, {9, 1, 4})}}).to_dot();
  for (const std::string& dot : {model.to_dot(), plan}) {
    EXPECT_THAT(
        dot, testing::ContainsRegex(
                 "label=\"encoder\";\nsubgraph cluster_. .\nlabel=\"layer0\";\nn. .label=.*gru"));
    EXPECT_THAT(dot, HasSubstr("[style=dashed]"));
  }
}

}  // namespace
}  // namespace rondel
