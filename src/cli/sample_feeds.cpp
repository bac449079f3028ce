#include "sample_feeds.h"

#include <cstring>

namespace rondel::cli {
namespace {

Shape sample_shape(const TensorInfo& info, std::int64_t steps, bool time_is_last) {
  Shape shape;
  std::vector<std::size_t> free;
  for (const Dimension& dimension : info.shape.value_or(std::vector<Dimension>{})) {
    if (!dimension.extent && strcasestr(dimension.symbol.c_str(), "batch") == nullptr)
      free.push_back(shape.size());
    shape.push_back(dimension.extent.value_or(1));
  }
  if (!free.empty()) shape[time_is_last ? free.back() : free.front()] = steps;
  return shape;
}

}  // namespace

std::vector<NamedTensors> sample_feeds(const Model& model, std::int64_t steps) {
  const auto states = model.likely_states();
  std::vector<NamedTensors> samples;
  for (const bool time_is_last : {true, false}) {
    NamedTensors& feeds = samples.emplace_back();
    for (const TensorInfo& info : model.get_inputs()) {
      const Shape shape = sample_shape(info, states.contains(info.name) ? 1 : steps, time_is_last);
      feeds[info.name] = Tensor::zeros(info.dtype, shape);
    }
  }
  return samples;
}

}  // namespace rondel::cli
