// Cutting and partitions, through whole sessions.
#include "rondel/backend.h"

#include <unistd.h>

#include <fstream>
#include <set>

#include "expect_error.h"
#include "rondel/builder.h"
#include "rondel/session.h"
#include "test_tensors.h"

namespace rondel {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// Runs its parts in sessions of their own, in which it also supplies the operator "Twice".
class Delegate final : public Backend {
 public:
  explicit Delegate(std::set<std::string> types) : types_(std::move(types)) {}

  bool supports(const NodeInfo& node) const override { return types_.contains(node.type); }

  CustomKernel convert(const Model& part) const override {
    parts.push_back(part);
    const auto twice = [](const OperatorSite& site) {
      return CustomKernel{site.inputs, [](const Operands& io) {
                            std::ranges::transform(io.input<float>(0), io.output<float>(0).begin(),
                                                   [](float x) { return 2 * x; });
                          }};
    };
    const Session inner(part, {.threads = 1, .operators = {{"Twice", twice}}});
    CustomKernel kernel{.run = [inner](const Operands& io) {
      NamedTensors feeds;
      for (std::size_t i = 0; const Tensor& input : io.inputs())
        feeds[inner.get_inputs()[i++].name] = input;
      for (std::size_t i = 0; const Tensor& result : inner.run(feeds)) {
        std::ranges::copy(result.bytes(), io.outputs()[i++].mutable_bytes().begin());
      }
    }};
    if (!part.missing_operators().empty()) kernel.outputs = {{DType::kFloat32, {3}}};
    return kernel;
  }

  mutable std::vector<Model> parts;

 private:
  std::set<std::string> types_;
};

const std::vector<std::string> kTypes{"Add", "Sub", "Max", "Tanh", "Neg", "Sigmoid"};

// Element-wise operators wired at random, with a running sum over time here and there.
Model random_model(std::mt19937& rng) {
  GraphBuilder graph;
  std::vector<Value> values{graph.input({"x"})};
  const auto any = [&] {
    return values[values.size() - 1 - rng() % std::min<std::size_t>(values.size(), 5)];
  };
  for (auto count = 1 + rng() % 25; count > 0; --count) {
    const std::size_t kind = rng() % (kTypes.size() + 1);
    if (kind == kTypes.size()) {
      StepNetBuilder net = graph.step_net({.backward = rng() % 2 == 0});
      const State sum = net.state(graph.constant(random_tensor(rng, {3})));
      const Value next = net.op("Tanh", {net.op("Add", {net.link(sum), net.sequence(any())})});
      net.update(sum, next);
      values.push_back(net.collect(next));
      continue;
    }
    std::vector inputs{any()};
    if (kind < 3)
      inputs.push_back(rng() % 4 == 0 ? graph.constant(random_tensor(rng, {3})) : any());
    values.push_back(graph.op(kTypes[kind], inputs));
  }
  graph.output("y", values.back());
  graph.output("z", values[rng() % values.size()]);
  return graph.build();
}

TEST(Backend, NoCutOrPartitionChangesAResult) {
  std::size_t parts = 0;
  for (unsigned seed = 0; seed < 150; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 rng(seed);
    const Model model = random_model(rng);
    const NamedTensors feeds{
        {"x", random_tensor(rng, {static_cast<std::int64_t>(1 + rng() % 60), 3})}};
    const auto expected = Session(model, {.strategy = Strategy::kSerial}).run(feeds);
    std::set<std::string> types;
    if (rng() % 2 == 0) types.insert("StepNet");
    std::ranges::sample(kTypes, std::inserter(types, types.end()), 3, rng);
    const auto backend = std::make_shared<Delegate>(types);
    for (const Partition partition :
         {Partition::kChains, Partition::kGroups, Partition::kSingleOperators}) {
      SessionOptions options{
          .threads = 3, .strategy = Strategy::kWavefront, .partition = partition};
      ASSERT_TRUE(same_bits(Session(model, options).run(feeds), expected));
      options.device = "other";
      options.backends["other"] = backend;
      ASSERT_TRUE(same_bits(Session(model, options).run(feeds), expected));
    }
    parts += backend->parts.size();
  }
  EXPECT_GT(parts, 500);
}

TEST(Backend, APartMayTakeAShapeThatTheCpuComputes) {
  GraphBuilder graph;
  const Value x = graph.input({"x"});
  graph.output("y", graph.op("Expand", {graph.input({"one"}), graph.op("Shape", {x})}));
  const Session session(
      graph.build(),
      {.device = "npu",
       .backends = {{"npu", std::make_shared<Delegate>(std::set<std::string>{"Expand"})}}});
  const Tensor y = session.run(
      {{"x", Tensor(DType::kFloat32, {2})}, {"one", Tensor::copy_of<float>({}, {7})}})[0];
  EXPECT_THAT(y.values<float>(), ElementsAre(7, 7));
}

class BackendTest : public testing::Test {
 protected:
  BackendTest() {
    GraphBuilder graph;
    const Value scale = graph.constant(Tensor::copy_of<float>({}, {10}));
    const Value a = graph.op("Mul", {graph.input({"x"}), scale}, {.name = "a"});
    const Value b = graph.op("Neg", {a}, {.name = "b"});
    graph.output("y", graph.op("Twice", {graph.op("Relu", {b}, {.name = "c"})}, {.name = "d"}));
    model.emplace(graph.build());
  }

  // The names of the nodes in each part.
  std::vector<std::string> parts_after_run() {
    const Tensor y =
        Session(*model, options).run({{"x", Tensor::copy_of<float>({3}, {1, -2, -3})}})[0];
    EXPECT_THAT(y.values<float>(), ElementsAre(0, 40, 60));
    std::vector<std::string> parts;
    for (const Model& part : backend->parts) {
      parts.emplace_back();
      for (const NodeInfo& node : part.nodes()) parts.back() += node.name;
    }
    return parts;
  }

  std::optional<Model> model;
  std::shared_ptr<Delegate> backend =
      std::make_shared<Delegate>(std::set<std::string>{"Mul", "Neg", "Twice"});
  SessionOptions options{.backends = {{"npu", backend}}};
};

TEST_F(BackendTest, AsTheSessionsDeviceItTakesAllItSupportsWithTheWeights) {
  options.device = "npu";
  EXPECT_THAT(parts_after_run(), ElementsAre("ab", "d"));
  const Model& first = backend->parts[0];
  EXPECT_EQ(first.get_inputs().size(), 1);
  EXPECT_EQ(first.constants().size(), 1);
  EXPECT_EQ(describe_type(first.get_outputs().at(0)), "float32 [3]");
}

TEST_F(BackendTest, AnnotationsDriveTheCut) {
  EXPECT_THAT([&] { parts_after_run(); }, refuses_with("rondel lacks: 'Twice'"));
  model->annotate("d", {.device = "npu"});
  EXPECT_THAT(parts_after_run(), ElementsAre("d"));
  backend->parts.clear();
  options.device = "npu";
  model->annotate("a", {.device = "cpu"});
  EXPECT_THAT(parts_after_run(), ElementsAre("b", "d"));
  model->annotate("c", {.device = "npu"});
  EXPECT_THAT([&] { parts_after_run(); },
              refuses_with("node 'c'", "back end 'npu' does not support"));
}

TEST_F(BackendTest, TheDebugOptionDrawsTheGraphBeforeAndAfter) {
  const auto folder =
      std::filesystem::temp_directory_path() / ("rondel_cut_" + std::to_string(getpid()));
  options.device = "npu";
  options.cut_debug_folder = folder;
  EXPECT_THAT([&] { parts_after_run(); }, refuses_with("cannot write", "before_cut.dot"));
  std::filesystem::create_directory(folder);
  const auto pictures = [&] {
    parts_after_run();
    std::ifstream before(folder / "before_cut.dot");
    std::ifstream after(folder / "after_cut.dot");
    return std::pair(std::string(std::istreambuf_iterator(before), {}),
                     std::string(std::istreambuf_iterator(after), {}));
  };
  const auto drawn = pictures();
  EXPECT_THAT(drawn.first, HasSubstr("b (Neg)\\ncpu, position 1"));
  EXPECT_THAT(drawn.second, HasSubstr("npu_1 (Part)\\nnpu, position 2"));
  EXPECT_EQ(pictures(), drawn);
  std::filesystem::remove_all(folder);
}

}  // namespace
}  // namespace rondel
