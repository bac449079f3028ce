#include "stack.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <iostream>
#include <numeric>
#include <random>
#include <utility>

namespace rondel::gpu_bench {
namespace {

constexpr double kStackTolerance = 1e-4;

std::vector<float> uniform_floats(std::mt19937& rng, int count, int fan_in) {
  const float bound = std::sqrt(3 / static_cast<float>(fan_in));
  std::uniform_real_distribution<float> distribution(-bound, bound);
  std::vector<float> values(count);
  for (float& value : values) value = distribution(rng);
  return values;
}

std::vector<double> apply_affine(const Affine& affine, const double* vector) {
  std::vector<double> sums(affine.bias.begin(), affine.bias.end());
  for (std::size_t row = 0; row < sums.size(); ++row) {
    sums[row] += std::transform_reduce(vector, vector + affine.depth,
                                       &affine.matrix[row * affine.depth], 0.0);
  }
  return sums;
}

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

void advance_state(const Layer& layer, const double* x, std::vector<double>& h,
                   std::vector<double>& c) {
  const std::vector<double> from_input = apply_affine(layer.input, x);
  const std::vector<double> from_state = apply_affine(layer.recurrent, h.data());
  const std::size_t n = h.size();
  for (std::size_t unit = 0; unit < n; ++unit) {
    const auto sum = [&](int gate) {
      return from_input[gate * n + unit] + from_state[gate * n + unit];
    };
    if (from_input.size() == 4 * n) {
      c[unit] = logistic(sum(1)) * c[unit] + logistic(sum(0)) * std::tanh(sum(2));
      h[unit] = logistic(sum(3)) * std::tanh(c[unit]);
    } else {
      const double candidate =
          std::tanh(from_input[2 * n + unit] + logistic(sum(0)) * from_state[2 * n + unit]);
      h[unit] = std::lerp(candidate, h[unit], logistic(sum(1)));
    }
  }
}

std::vector<double> reference_output(const Stack& stack, const std::vector<float>& input) {
  const StackShape& s = stack.shape;
  std::vector<double> x(input.begin(), input.end());
  for (int level = 0; level < s.layers; ++level) {
    std::vector<double> y(static_cast<std::size_t>(s.steps) * s.batch * s.output_width());
    for (int direction = 0; direction < s.directions; ++direction) {
      const Layer& layer = stack.layers[level * s.directions + direction];
      for (int row = 0; row < s.batch; ++row) {
        std::vector<double> h(s.hidden);
        std::vector<double> c(s.hidden);
        for (int step = 0; step < s.steps; ++step) {
          const std::size_t item = (direction == 0 ? step : s.steps - 1 - step) * s.batch + row;
          advance_state(layer, &x[item * layer.input.depth], h, c);
          std::ranges::copy(h, &y[item * s.output_width() + direction * s.hidden]);
        }
      }
    }
    x = std::move(y);
  }
  return x;
}

}  // namespace

bool attempt(const std::string& name, const std::function<void()>& run) {
  try {
    run();
  } catch (const Unsupported& reason) {
    fmt::print(stderr, "left out: {}: {}\n", name, reason.what());
  } catch (const std::exception& error) {
    fmt::print(stderr, "FAILED: {}: {}\n", name, error.what());
    return false;
  }
  return true;
}

int for_each_listed_shape(const std::function<void(const StackShape&)>& run) {
  bool is_well = true;
  StackShape s;
  for (std::string group; std::cin >> group;) {
    std::cin >> s.name >> s.cell >> s.layers >> s.hidden >> s.steps >> s.batch >> s.features >>
        s.directions;
    if (!std::cin || s.directions > 2 ||
        std::min({s.layers, s.hidden, s.steps, s.batch, s.features, s.directions}) < 1) {
      fmt::print(stderr,
                 "expected rows of GROUP NAME CELL LAYERS UNITS STEPS BATCH FEATURES 1|2\n");
      return 2;
    }
    if (s.cell == "lstm" || s.cell == "gru") is_well &= attempt(s.name, [&] { run(s); });
  }
  return is_well ? 0 : 1;
}

Stack::Stack(StackShape of) : shape(std::move(of)) {
  std::mt19937 rng;
  const int rows = shape.gates() * shape.hidden;
  const auto affine = [&](int depth) {
    return Affine{depth, uniform_floats(rng, rows * depth, depth), uniform_floats(rng, rows, 16)};
  };
  for (int i = 0; i < shape.layers * shape.directions; ++i) {
    layers.push_back({affine(i < shape.directions ? shape.features : shape.output_width()),
                      affine(shape.hidden)});
  }
  for (int i = 0; i < 2; ++i) {
    inputs_[i] = uniform_floats(rng, shape.steps * shape.batch * shape.features, 1);
    outputs_[i] = reference_output(*this, inputs_[i]);
  }
}

void Stack::check(const StackFunction& function) const {
  for (int run = 0; run < 3; ++run) {
    const std::vector<double>& expected = outputs_[run % 2];
    std::vector<float> got(expected.size(), NAN);
    function(inputs_[run % 2], got);
    for (std::size_t i = 0; i < got.size(); ++i) {
      if (std::abs(got[i] - expected[i]) <= kStackTolerance) continue;
      throw std::runtime_error(fmt::format("in run {}, expected {} at step {}, element {}, got {}",
                                           run, expected[i], i / (got.size() / shape.steps),
                                           i % (got.size() / shape.steps), got[i]));
    }
  }
}

}  // namespace rondel::gpu_bench
