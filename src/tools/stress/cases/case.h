// Made-up models, with their inputs.
#pragma once

#include <cstdint>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "rondel/builder.h"
#include "rondel/session.h"

namespace rondel::stress {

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

  Tensor uniform(const Shape& shape, float bound);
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
    Annotation annotation{};
  };
  // With the reshaping that exporters write: [steps, batch, directions · units].
  Value recurrent(Value x, Layer layer);

  [[nodiscard]] Case finish(std::string name) const { return {std::move(name), build(), feeds_}; }

 private:
  std::mt19937 rng_;
  NamedTensors feeds_;
  int results_ = 0;
};

// As a share of each output's largest finite value, or of 1 if that is larger. It is infinite for
// another type or shape, and for a NaN or an infinity that only one side has.
[[nodiscard]] double largest_error(const std::vector<Tensor>& got,
                                   const std::vector<Tensor>& expected);

// Other inputs of the same shapes. Runs that take turns with them show a result that is left over.
[[nodiscard]] NamedTensors other_feeds(const NamedTensors& feeds);

struct NetStyle {
  bool is_large = false;  // Enough to be worth dividing among threads.
  // Seeds a parallelisation scheme for some of the nodes. The rest of the case is the same without.
  std::optional<std::uint64_t> schemes{};
};

// Step nets with random states, histories and operators, among built-in layers. Some have operators
// that a GPU leaves to the CPU.
[[nodiscard]] Case random_net(std::uint32_t seed, bool backward, const NetStyle& style = {});

// A stack of layers that was exported on whole sequences, and a signal in pieces.
struct StreamCase {
  Model model;
  std::vector<NamedTensors> chunks;
};
[[nodiscard]] StreamCase random_stream_case(std::uint32_t seed);

}  // namespace rondel::stress
