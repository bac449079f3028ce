#include "tools/stress/cases/case.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace rondel::stress {

Tensor CaseBuilder::uniform(const Shape& shape, float bound) {
  Tensor tensor(DType::kFloat32, shape);
  for (float& value : tensor.mutable_values<float>())
    value = bound * (static_cast<float>(rng_() >> 8) * 0x1p-23F - 1);
  return tensor;
}

Value CaseBuilder::feed(Tensor tensor) {
  const std::string name = "in" + std::to_string(feeds_.size());
  const Value value = input({.name = name, .dtype = tensor.dtype(), .shape = {}});
  feeds_[name] = std::move(tensor);
  return value;
}

Value CaseBuilder::weights(const Shape& shape, std::int64_t fan_in) {
  return constant(uniform(shape, 1 / std::sqrt(static_cast<float>(fan_in))));
}

Value CaseBuilder::integers(const Shape& values) {
  return constant(Tensor::copy_of({std::ssize(values)}, values));
}

void CaseBuilder::result(Value value, DType dtype) {
  output("out" + std::to_string(results_++), value, dtype);
}

Value CaseBuilder::recurrent(Value x, Layer layer) {
  const std::int64_t directions = layer.direction == "bidirectional" ? 2 : 1;
  const std::int64_t gates = layer.type == "LSTM" ? 4 : layer.type == "GRU" ? 3 : 1;
  const std::int64_t rows = gates * layer.units;
  layer.attributes["direction"] = layer.direction;
  const Value y = op(layer.type,
                     {x, weights({directions, rows, layer.features}, layer.features),
                      weights({directions, rows, layer.units}, layer.units),
                      weights({directions, 2 * rows}, 4), layer.lengths},
                     {layer.attributes, "", layer.annotation});
  return op("Reshape",
            {op("Transpose", {y}, {{{"perm", Shape{0, 2, 1, 3}}}}), integers({0, 0, -1})});
}

NamedTensors other_feeds(const NamedTensors& feeds) {
  NamedTensors others = feeds;
  for (auto& [name, tensor] : others) {
    if (tensor.dtype() != DType::kFloat32) continue;
    Tensor halved(DType::kFloat32, tensor.shape());
    std::ranges::transform(tensor.values<float>(), halved.mutable_values<float>().begin(),
                           [](float value) { return value / 2; });
    tensor = std::move(halved);
  }
  return others;
}

double largest_error(const std::vector<Tensor>& got, const std::vector<Tensor>& expected) {
  constexpr double kWrong = std::numeric_limits<double>::infinity();
  double largest = got.size() == expected.size() ? 0 : kWrong;
  for (std::size_t i = 0; i < got.size() && largest != kWrong; ++i) {
    if (got[i].dtype() != expected[i].dtype() || got[i].shape() != expected[i].shape())
      return kWrong;
    if (std::ranges::equal(got[i].bytes(), expected[i].bytes())) continue;
    if (got[i].dtype() != DType::kFloat32) return kWrong;
    double scale = 1;
    double error = 0;
    for (const float* own = got[i].values<float>().data();
         const double wanted : expected[i].values<float>()) {
      const double value = *own++;
      if (std::isfinite(wanted)) scale = std::max(scale, std::abs(wanted));
      if (value == wanted || (std::isnan(value) && std::isnan(wanted))) continue;
      if (!std::isfinite(value - wanted)) return kWrong;
      error = std::max(error, std::abs(value - wanted));
    }
    largest = std::max(largest, error / scale);
  }
  return largest;
}

}  // namespace rondel::stress
