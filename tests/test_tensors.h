#pragma once

#include <algorithm>
#include <random>
#include <vector>

#include "rondel/tensor.h"

namespace rondel {

inline Tensor random_tensor(std::mt19937& rng, const Shape& shape) {
  Tensor tensor(DType::kFloat32, shape);
  for (float& value : tensor.mutable_values<float>())
    value = std::uniform_real_distribution(-0.5F, 0.5F)(rng);
  return tensor;
}

inline bool same_bits(const std::vector<Tensor>& a, const std::vector<Tensor>& b) {
  return std::ranges::equal(a, b, [](const Tensor& x, const Tensor& y) {
    return x.shape() == y.shape() && std::ranges::equal(x.bytes(), y.bytes());
  });
}

}  // namespace rondel
