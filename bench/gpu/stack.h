// A stack of LSTM or GRU layers with made-up weights, and its results in double precision.
#pragma once

#include <functional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace rondel::gpu_bench {

// A method cannot take this shape, which is no failure.
class Unsupported : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct StackShape {
  std::string name;
  std::string cell;  // "lstm" or "gru".
  int layers = 1;
  int hidden = 1;
  int steps = 1;
  int batch = 1;
  int features = 1;
  int directions = 1;

  [[nodiscard]] int gates() const { return cell == "gru" ? 3 : 4; }
  [[nodiscard]] int output_width() const { return directions * hidden; }
};

// Calls `run` for each LSTM and GRU among the rows that `rondel_gpu_check shapes` prints, which it
// reads from standard input. Goes on past a failure, and returns the program's exit status.
[[nodiscard]] int for_each_listed_shape(const std::function<void(const StackShape&)>& run);

// Reports what `run` throws under that name. Returns false for a failure.
[[nodiscard]] bool attempt(const std::string& name, const std::function<void()>& run);

// matrix · vector + bias. The gates are in cuDNN's order: input, forget, candidate and output for
// an LSTM, and reset, update and candidate for a GRU.
struct Affine {
  int depth = 0;
  std::vector<float> matrix;  // [gates, hidden, depth]
  std::vector<float> bias;    // [gates, hidden]
};

// One direction of a layer. A GRU's reset gate scales the recurrent product and its bias.
struct Layer {
  Affine input;
  Affine recurrent;
};

// Takes [steps, batch, features] to [steps, batch, directions · hidden], from a state of zeros.
using StackFunction = std::function<void(std::span<const float>, std::span<float>)>;

class Stack {
 public:
  explicit Stack(StackShape of);

  // Runs `function` three times on two inputs in turn, and throws if a result is wrong.
  void check(const StackFunction& function) const;

  [[nodiscard]] const std::vector<float>& sample_input() const noexcept { return inputs_[0]; }
  [[nodiscard]] std::size_t output_floats() const noexcept { return outputs_[0].size(); }

  StackShape shape;
  std::vector<Layer> layers;  // [layers, directions]

 private:
  std::vector<float> inputs_[2];
  std::vector<double> outputs_[2];
};

}  // namespace rondel::gpu_bench
