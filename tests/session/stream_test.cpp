// The parts of streams and runs that only C++ has.
#include "asio.h"
//
#include <boost/asio/bind_executor.hpp>
#include <boost/asio/io_context.hpp>
#include <future>
#include <thread>

#include "expect_error.h"
#include "rondel/asio.h"
#include "rondel/builder.h"
#include "test_tensors.h"

namespace rondel {
namespace {

NamedTensors noise_of(std::int64_t steps, std::uint32_t seed = 0) {
  std::mt19937 rng(seed);
  return {{"signal", random_tensor(rng, {steps, 1, 1})}};
}

template <class Work>
std::optional<ErrorCode> failure_of(const Work& work) {
  try {
    work();
    return std::nullopt;
  } catch (const Error& error) {
    return error.code();
  }
}

TEST(Stream, PushIntoWorksInPlaceAndChecksItsBuffers) {
  GraphBuilder graph;
  const std::vector<Dimension> pair{{2}};
  const Value sum = graph.op("Add", {graph.input({"x", DType::kFloat32, pair}),
                                     graph.input({"h", DType::kFloat32, pair})});
  graph.output("next", sum);
  graph.output("y", graph.op("Neg", {sum}));
  Stream stream = Session(graph.build()).stream({{"h", "next"}});
  std::array<float, 2> samples{1, 2};
  const std::array<std::int64_t, 1> shape{2};
  const std::array in{InputBuffer{"x", DType::kFloat32, shape, samples.data()}};
  const auto push_to = [&](const OutputBuffer& out) { stream.push_into(in, {&out, 1}); };
  EXPECT_EQ(to_string(stream.prepare(in).at("y")), "float32 [2]");
  EXPECT_THAT(([&] {
                push_to({"y", DType::kFloat32, {}, samples.data()});
              }),
              refuses_with("'y'", "buffer of float32 [2], got float32 []"));
  EXPECT_THAT(([&] { push_to({"y", DType::kFloat32, shape, nullptr}); }), refuses_with("address"));
  push_to({"y", DType::kFloat32, shape, samples.data()});
  EXPECT_EQ(samples, (std::array<float, 2>{-1, -2}));
  samples = {10, 10};
  push_to({"y", DType::kFloat32, shape, samples.data()});
  EXPECT_EQ(samples, (std::array<float, 2>{-11, -12}));
}

TEST(Stream, ThreadsMayBatchDifferentStreamsOfOneSession) {
  const Session session(RONDEL_DEMO_MODEL, {.threads = 2});
  const auto serve = [&](std::uint32_t seed) {
    std::vector<Stream> streams(9, session.stream());
    std::vector<Stream*> ready;
    std::vector<NamedTensors> feeds;
    for (Stream& stream : streams) {
      ready.push_back(&stream);
      feeds.push_back(noise_of(3, seed++));
      Stream alone = stream;
      const Tensor together = push_streams(ready, feeds).back().at("probabilities");
      EXPECT_TRUE(same_bits({together}, {alone.push(feeds.back()).at("probabilities")}));
    }
  };
  const std::jthread other(serve, 100);
  serve(0);
}

TEST(RunOptions, EachWayEndsARunUnderEveryStrategy) {
  const NamedTensors endless = noise_of(400000);
  for (const Strategy strategy : {Strategy::kSerial, Strategy::kWavefront, Strategy::kSharded}) {
    const Session session(RONDEL_DEMO_MODEL, {.threads = 2, .strategy = strategy});
    const auto end_with = [&](const RunOptions& options) {
      return failure_of([&] { (void)session.run({}, endless, options); });
    };
    EXPECT_EQ(end_with({.deadline = deadline_in(0.01)}), ErrorCode::kTimedOut);
    EXPECT_EQ(end_with({.is_interrupted = [] { return true; }}), ErrorCode::kCancelled);
    std::stop_source source;
    const auto stop_from_within = [&] { return !source.request_stop(); };
    EXPECT_EQ(end_with({.stop = source.get_token(), .is_interrupted = stop_from_within}),
              ErrorCode::kCancelled);
    EXPECT_EQ(session.run({}, noise_of(9), {.deadline = deadline_in(600)}).size(), 1);
  }
}

TEST(RunAsync, CallsBackOnceForEachRunEvenIfTheSessionHasGone) {
  std::optional<Session> session(std::in_place, RONDEL_DEMO_MODEL);
  const std::vector<Tensor> expected = session->run(noise_of(20));
  std::vector<std::future<bool>> results;
  for (int call = 0; call < 12; ++call) {
    const auto promise = std::make_shared<std::promise<bool>>();
    results.push_back(promise->get_future());
    const bool is_bad = call % 3 == 0;
    session->run_async(is_bad ? NamedTensors{} : noise_of(20),
                       [=](const std::exception_ptr& error, const std::vector<Tensor>& outputs) {
                         promise->set_value(is_bad ? error && outputs.empty()
                                                   : !error && same_bits(outputs, expected));
                       });
  }
  session.reset();
  for (std::future<bool>& result : results) EXPECT_TRUE(result.get());
}

TEST(RunAsync, AnAsioHandlerRunsOnItsOwnExecutor) {
  const Session session(RONDEL_DEMO_MODEL);
  boost::asio::io_context context;
  std::vector<Tensor> got;
  auto handler = [&, caller = std::make_unique<std::thread::id>(std::this_thread::get_id())](
                     const std::exception_ptr& error, std::vector<Tensor> outputs) {
    EXPECT_TRUE(!error && *caller == std::this_thread::get_id());
    got = std::move(outputs);
  };
  async_run(session, noise_of(20), boost::asio::bind_executor(context, std::move(handler)));
  context.run();
  EXPECT_TRUE(same_bits(got, session.run(noise_of(20))));
}

}  // namespace
}  // namespace rondel
