// The C++ front door, on the demo's model: four stacked LSTM layers as PyTorch exports them.
#include "rondel/session.h"

#include <algorithm>
#include <cfenv>
#include <cmath>
#include <fstream>
#include <thread>

#include "expect_error.h"
#include "test_tensors.h"

namespace rondel {
namespace {

NamedTensors signal_of(std::int64_t steps, std::int64_t batch) {
  Tensor signal(DType::kFloat32, {steps, batch, 1});
  float phase = 0;
  for (float& level : signal.mutable_values<float>()) level = std::sin(phase += 0.4F) > 0 ? 1 : 0;
  return {{"signal", signal}};
}

TEST(Session, DescribesItsModel) {
  const Session session(RONDEL_DEMO_MODEL);
  ASSERT_EQ(session.get_inputs().size(), 1);
  EXPECT_EQ(describe_type(session.get_inputs()[0]), "float32 ['steps', 'batch', 1]");
  EXPECT_EQ(session.get_outputs().at(0).name, "probabilities");
  EXPECT_EQ(session.run({"probabilities"}, signal_of(5, 2)).at(0).shape(), (Shape{5, 2, 38}));
}

TEST(Session, EveryStrategyAndThreadCountGivesTheSameBits) {
  for (const NamedTensors& feeds :
       {signal_of(1, 1), signal_of(300, 1), signal_of(9, 5), signal_of(6, 26)}) {
    const auto expected = Session(RONDEL_DEMO_MODEL, {.strategy = Strategy::kSerial}).run(feeds);
    for (const Strategy strategy : {Strategy::kAuto, Strategy::kWavefront, Strategy::kSharded}) {
      for (const int threads : {1, 2, 3, 8}) {
        const Session session(RONDEL_DEMO_MODEL, {.threads = threads, .strategy = strategy});
        EXPECT_TRUE(same_bits(session.run(feeds), expected))
            << static_cast<int>(strategy) << " on " << threads;
      }
    }
  }
}

TEST(Session, ManyThreadsMayCallItWithNewShapes) {
  const Session reference(RONDEL_DEMO_MODEL, {.threads = 1});
  const Session shared(RONDEL_DEMO_MODEL, {.threads = 3, .strategy = Strategy::kWavefront});
  std::vector<std::thread> callers(5);
  for (int caller = 0; caller < std::ssize(callers); ++caller) {
    callers[caller] = std::thread([&, caller] {
      for (int call = 0; call < 8; ++call) {
        const NamedTensors feeds = signal_of(10 + (caller + call) % 6, 1);
        EXPECT_TRUE(same_bits(shared.run(feeds), reference.run(feeds)));
        EXPECT_THROW((void)shared.run({}), Error);
      }
    });
  }
  for (std::thread& caller : callers) caller.join();
}

TEST(Session, LeavesTheCallersFloatingPointStateAloneAndIgnoresIt) {
  const Session session(RONDEL_DEMO_MODEL);
  const NamedTensors feeds = signal_of(20, 1);
  const auto expected = session.run(feeds);
  std::fesetround(FE_UPWARD);
  std::feclearexcept(FE_ALL_EXCEPT);
  const auto got = session.run(feeds);
  EXPECT_EQ(std::fetestexcept(FE_ALL_EXCEPT), 0);
  const volatile float tiny = 1e-38F;
  EXPECT_GT(tiny / 100, 0);
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
  std::fesetround(FE_TONEAREST);
  EXPECT_TRUE(same_bits(got, expected));
}

TEST(Session, SaysWhatWasExpectedOfAFile) {
  std::ifstream file(RONDEL_DEMO_MODEL, std::ios::binary);
  const std::string model(std::istreambuf_iterator<char>(file), {});
  const auto load = [](std::string_view bytes) { return Session(std::as_bytes(std::span(bytes))); };
  EXPECT_THAT([] { Session("absent.onnx"); },
              refuses_with("'absent.onnx'", "expected a readable ONNX file", "No such file"));
  EXPECT_THAT([] { Session("."); }, refuses_with("expected a readable ONNX file", "directory"));
  EXPECT_THAT([&] { load(""); }, refuses_with("expected an ONNX model, got 0 bytes"));
  EXPECT_THAT([&] { load("<!DOCTYPE html>"); },
              refuses_with("expected an ONNX model", "'<!DOCTYPE html>'"));
  for (std::size_t cut = 1; cut < model.size(); cut = cut * 2 + 1) {
    for (const std::size_t kept : {cut, model.size() - cut}) {
      EXPECT_THAT([&] { load(model.substr(0, kept)); },
                  refuses_with("expected a whole ONNX model", std::to_string(kept), "truncated"));
    }
  }
}

TEST(Session, SaysWhatWasExpectedOfAnInput) {
  const Session session(RONDEL_DEMO_MODEL);
  const auto feed = [&](const char* name, DType dtype, const Shape& shape) {
    (void)session.run({{name, Tensor::zeros(dtype, shape)}});
  };
  const char* expected = "expected float32 ['steps', 'batch', 1]";
  EXPECT_THAT([&] { (void)session.run({}); },
              refuses_with("'signal' is missing", expected, "none"));
  EXPECT_THAT(
      [&] {
        feed("signal", DType::kFloat64, {4, 1, 1});
      },
      refuses_with(expected, "got float64 [4, 1, 1]"));
  EXPECT_THAT(
      [&] {
        feed("signal", DType::kFloat32, {4, 1, 2});
      },
      refuses_with(expected, "got float32 [4, 1, 2]"));
  EXPECT_THAT([&] { feed("signal", DType::kFloat32, {4}); },
              refuses_with(expected, "got float32 [4]"));
  EXPECT_THAT(
      [&] {
        feed("Signal", DType::kFloat32, {4, 1, 1});
      },
      refuses_with("('signal')", "got 'Signal'"));
  EXPECT_THAT([&] { (void)session.run({"y"}, signal_of(1, 1)); },
              refuses_with("('probabilities')", "got 'y'"));
}

TEST(Session, RefusesOptionsThatItLacks) {
  EXPECT_THAT([] { Session(RONDEL_DEMO_MODEL, {.threads = -1}); },
              refuses_with("1 to 64", "got -1"));
  EXPECT_THAT([] { Session(RONDEL_DEMO_MODEL, {.precision = "fp8"}); },
              refuses_with("'fp32'", "'fp8'"));
  EXPECT_THAT([] { Session(RONDEL_DEMO_MODEL, {.device = "tpu"}); },
              refuses_with("'cpu'", "'tpu'"));
}

}  // namespace
}  // namespace rondel
