// Users' own operators, through the public interface.
#include <atomic>
#include <mutex>

#include "asio.h"
#include "expect_error.h"
#include "rondel/builder.h"
#include "rondel/session.h"
#include "sched/test_nets.h"

namespace rondel {
namespace {

using Start = std::function<void(const Operands&, Completion)>;

void double_it(const Operands& io) { io.output<float>(0)[0] = 2 * io.input<float>(0)[0]; }

SessionOptions with_operator(CustomKernel kernel, SessionOptions options = {.threads = 2}) {
  kernel.outputs = {{DType::kFloat32, {}}};
  options.operators["Mine"] = [kernel](const OperatorSite&) { return kernel; };
  return options;
}

// y[t] = y[t - 1] + Mine(x[t])
Model running_sum(const StepNetOptions& options = {}) {
  GraphBuilder graph;
  StepNetBuilder net = graph.step_net(options);
  const State sum = net.state(graph.constant(Tensor::zeros(DType::kFloat32, {})));
  net.update(sum, net.op("Add", {net.link(sum), net.op("Mine", {net.sequence(graph.input({"x"}))},
                                                       {.name = "mine"})}));
  graph.output("y", net.final_value(sum));
  return graph.build();
}

// The sum of Mine(x), that many times side by side.
Model fan_of(int count) {
  GraphBuilder graph;
  const Value x = graph.input({"x"});
  std::vector<Value> branches(count);
  for (Value& branch : branches) branch = graph.op("Mine", {x});
  graph.output("y", graph.op("Sum", branches));
  return graph.build();
}

float result_of(const Session& session, const Shape& shape) {
  Tensor ones(DType::kFloat32, shape);
  std::ranges::fill(ones.mutable_values<float>(), 1);
  return session.run({{"x", ones}})[0].values<float>()[0];
}

// Completes nothing until `batch` steps are waiting, and then all of them from Asio handlers. Steps
// start in any order, so the batch must be the whole window, or one could be left waiting for ever.
class Gate {
 public:
  explicit Gate(std::size_t batch) : batch_(batch) {}
  ~Gate() { handlers_.join(); }

  Start start() {
    return [this](const Operands& io, const Completion& done) {
      const std::lock_guard lock(mutex_);
      max_in_flight = std::max(max_in_flight, ++in_flight_);
      waiting_.emplace_back([this, io, done] {
        double_it(io);
        --in_flight_;
        done(nullptr);
      });
      if (waiting_.size() < batch_) return;
      for (auto& handler : std::exchange(waiting_, {})) boost::asio::post(handlers_, handler);
    };
  }

  int max_in_flight = 0;

 private:
  std::size_t batch_;
  std::mutex mutex_;
  std::atomic<int> in_flight_ = 0;
  std::vector<std::function<void()>> waiting_;
  boost::asio::thread_pool handlers_{1};
};

TEST(CustomOperator, AHundredAsynchronousOnesAreInFlightOnTwoThreads) {
  for (const Partition partition :
       {Partition::kChains, Partition::kGroups, Partition::kSingleOperators}) {
    Gate gate(100);
    const SessionOptions options =
        with_operator({.start = gate.start()}, {.threads = 2, .partition = partition});
    EXPECT_EQ(result_of(Session(fan_of(100), options), {}), 200);
    EXPECT_EQ(gate.max_in_flight, 100);
  }
}

TEST(CustomOperator, AsManyTimestepsAreInFlightAsTheLimitAllows) {
  for (const int limit : {1, 7, 100}) {
    Gate gate(limit);
    const Session session(running_sum({.max_steps_in_flight = limit}),
                          with_operator({.start = gate.start()}));
    EXPECT_EQ(result_of(session, {700}), 1400);
    EXPECT_EQ(gate.max_in_flight, limit);
  }
}

TEST(CustomOperator, WorkInFrontOfAnAsynchronousOneDoesNotWaitForTheRecurrence) {
  GraphBuilder graph;
  StepNetBuilder net = graph.step_net({.max_steps_in_flight = 100});
  const State sum = net.state(graph.constant(Tensor::zeros(DType::kFloat32, {})));
  const Value forked = net.op("Relu", {net.sequence(graph.input({"x"}))});
  net.update(sum, net.op("Add", {net.link(sum), net.op("Mine", {forked})}));
  graph.output("y", net.final_value(sum));
  graph.output("z", net.collect(net.op("Tanh", {forked})));
  Gate gate(100);
  EXPECT_EQ(result_of(Session(graph.build(), with_operator({.start = gate.start()})), {300}), 600);
}

TEST(CustomOperator, OneWithABuiltInNameIsNeitherFoldedNorDivided) {
  GraphBuilder graph;
  const auto ones = [&](const Shape& shape) {
    return graph.constant(Tensor::copy_of<float>(shape, {1}));
  };
  const Value convolved = graph.op("Conv", {graph.input({"x"}), ones({1, 1, 1})});
  const Value normal =
      graph.op("BatchNormalization", {convolved, ones({1}), ones({1}), ones({1}), ones({1})});
  graph.output("y", graph.op("MatMul", {normal, ones({1, 1})},
                             {.annotation = {.scheme = Scheme::kShardByNumber}}));
  const auto mine = [](const OperatorSite& site) {
    return CustomKernel{std::vector(site.output_count, site.inputs[0]), double_it};
  };
  EXPECT_EQ(
      result_of(Session(graph.build(), {.operators = {{"BatchNormalization", mine}}}), {1, 1, 1}),
      2);
  EXPECT_THAT(
      [&] {
        Session(graph.build(), {.operators = {{"MatMul", mine}}});
      },
      refuses_with("cannot apply", "custom operator"));
}

TEST(CustomOperator, TheLimitAlsoBoundsBlocksOfSynchronousSteps) {
  for (const Strategy strategy : {Strategy::kAuto, Strategy::kWavefront, Strategy::kSharded}) {
    const Session session(running_sum({.max_steps_in_flight = 5}),
                          with_operator({.run = double_it}, {.threads = 3, .strategy = strategy}));
    const NetReport net = session.explain({{"x", Tensor(DType::kFloat32, {1000})}}).nets.at(1);
    EXPECT_LE(net.block_steps * net.blocks_in_flight, 5);
    EXPECT_EQ(result_of(session, {1000}), 2000);
  }
}

TEST(CustomOperator, AnAsynchronousOneRunsUnderEveryStrategy) {
  for (const Strategy strategy :
       {Strategy::kAuto, Strategy::kSerial, Strategy::kWavefront, Strategy::kSharded}) {
    for (const int threads : {1, 3}) {
      Gate gate(1);
      const Session session(
          running_sum(),
          with_operator({.start = gate.start()}, {.threads = threads, .strategy = strategy}));
      for (const std::int64_t steps : {0, 1, 300})
        EXPECT_EQ(result_of(session, {steps}), 2.0F * steps);
    }
  }
}

TEST(CustomOperator, IndependentBranchesRunAtOnce) {
  std::atomic<int> started = 0;
  const auto meet = [&](const Operands& io) {
    ++started;
    EXPECT_TRUE(sched::eventually([&] { return started >= 2; }));
    double_it(io);
  };
  const Session session(fan_of(2), with_operator({.run = meet, .cost_ns = 1e6}));
  if (session.threads() < 2) GTEST_SKIP() << "this machine has one core";
  EXPECT_EQ(result_of(session, {}), 4);
}

TEST(CustomOperator, AFailureNamesTheNodeStepAndCauseAndTheNextRunIsClean) {
  boost::asio::thread_pool handlers(1);
  struct Case {
    Start fault;
    const char* cause;
  };
  const auto late = [&](const Operands&, const Completion& done) {
    boost::asio::post(handlers, [done] {
      auto error = std::make_exception_ptr(std::runtime_error("timed out"));
      done(std::move(error));
    });
  };
  for (const Case& c :
       {Case{late, "timed out"},
        Case{[](const Operands&, const Completion&) {}, "dropped without being called"},
        Case{[](const Operands&, const Completion&) { throw std::logic_error("at once"); },
             "at once"},
        Case{[](const Operands&io, const Completion&) { (void)io.input<double>(0); },
             "float64, got float32"}}) {
    const auto start = [&](const Operands& io, const Completion& done) {
      if (io.input<float>(0)[0] < 0) return c.fault(io, done);
      boost::asio::post(handlers, [io, done] {
        double_it(io);
        done(nullptr);
        done(std::make_exception_ptr(std::runtime_error("a second call does not count")));
      });
    };
    const Session session(running_sum({.backward = true}), with_operator({.start = start}));
    Tensor x = Tensor::zeros(DType::kFloat32, {50});
    x.mutable_values<float>()[3] = -1;
    EXPECT_THAT(
        [&] {
          (void)session.run({{"x", x}});
        },
        refuses_with("node 'mine' (Mine) at timestep 3", c.cause));
    EXPECT_EQ(result_of(session, {50}), 100);
  }
  handlers.join();
}

TEST(CustomOperator, ABadDefinitionIsNamed) {
  EXPECT_THAT([] { Session(fan_of(1)); }, refuses_with("operators that rondel lacks: 'Mine'"));
  EXPECT_THAT([] { result_of(Session(fan_of(1), with_operator({})), {}); },
              refuses_with("either run or start"));
  const auto no_outputs = [](const OperatorSite&) { return CustomKernel{.run = double_it}; };
  EXPECT_THAT(
      [&] {
        result_of(Session(fan_of(1), {.operators = {{"Mine", no_outputs}}}), {});
      },
      refuses_with("1 output types, got 0"));
}

}  // namespace
}  // namespace rondel
