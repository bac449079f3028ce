// Models with inputs, on which a device is held to the CPU's results. They need no test framework,
// so that they can go to a machine with a GPU.
#pragma once

#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include "rondel/builder.h"
#include "rondel/session.h"

namespace rondel::cuda {

struct Case {
  std::string name;
  Model model;
  NamedTensors feeds;
};

// A GraphBuilder that makes up its inputs and weights.
class CaseBuilder : public GraphBuilder {
 public:
  explicit CaseBuilder(std::uint32_t seed) : rng_(seed) {}

  // From `low` to `high`, both included.
  int pick(int low, int high) { return low + static_cast<int>(rng_() % (high - low + 1)); }

  Value feed(Tensor tensor);
  Value feed(const Shape& shape) { return feed(uniform(shape, 1)); }
  // Scaled so that a sum over `fan_in` of them stays near 1.
  Value weights(const Shape& shape, std::int64_t fan_in);
  Value integers(const Shape& values);
  void result(Value value, DType dtype = DType::kFloat32);

  struct Layer {
    std::string type;  // "LSTM", "GRU" or "RNN".
    std::int64_t features = 0;
    std::int64_t units = 0;
    std::string direction = "forward";
    Attributes attributes{};
    Value lengths{};
  };
  // With the reshaping that exporters write: [steps, batch, directions · units].
  Value recurrent(Value x, Layer layer);

  [[nodiscard]] Case finish(std::string name) const { return {std::move(name), build(), feeds_}; }

 private:
  Tensor uniform(const Shape& shape, float bound);

  std::mt19937 rng_;
  NamedTensors feeds_;
  int results_ = 0;
};

// As a share of each output's largest finite value, or of 1 if that is larger. It is infinite for
// another type or shape, and for a NaN or an infinity that only one side has.
[[nodiscard]] double largest_error(const std::vector<Tensor>& got,
                                   const std::vector<Tensor>& expected);

// Every kernel, in its usual and its awkward shapes. All of each model is meant for the device.
[[nodiscard]] std::vector<Case> kernel_cases();

// Step nets with random states, histories and operators, among built-in layers. Some have operators
// that stay on the CPU.
[[nodiscard]] Case random_net(std::uint32_t seed, bool backward);

// The shapes on which the back end is timed.
struct TimedShape {
  std::string group;
  std::string cell;  // "lstm" and "gru" are ONNX's. The "scan_" cells are step nets of primitives.
  std::int64_t layers;
  std::int64_t hidden;
  std::int64_t steps;
  std::int64_t batch = 1;
  std::int64_t features = hidden;
  std::int64_t directions = 1;

  [[nodiscard]] Case build() const;
};
[[nodiscard]] std::vector<TimedShape> timed_shapes();

}  // namespace rondel::cuda
