#include "sample_feeds.h"

#include <algorithm>
#include <cstring>
#include <random>

#include "signal_layout.h"

namespace rondel::cli {
namespace {

struct SampleRecipe {
  std::int64_t steps;
  std::int64_t batch;
  bool time_is_last;
};

Shape sample_shape(const TensorInfo& info, bool is_state, const SampleRecipe& recipe,
                   Sample& sample) {
  Shape shape;
  std::vector<std::size_t> free;
  std::optional<std::size_t> batch_axis;
  for (const Dimension& dimension : info.shape.value_or(std::vector<Dimension>{})) {
    if (!dimension.extent && !batch_axis && names_the_batch(dimension)) {
      batch_axis = shape.size();
    } else if (!dimension.extent) {
      free.push_back(shape.size());
    }
    shape.push_back(dimension.extent.value_or(1));
  }
  if (!recipe.time_is_last) std::ranges::reverse(free);
  if (!free.empty() && !is_state) {
    shape[free.back()] = recipe.steps;
    sample.has_steps = true;
    free.pop_back();
  }
  if (!batch_axis && !free.empty()) batch_axis = free.front();
  if (batch_axis) shape[*batch_axis] = recipe.batch;
  sample.has_batch |= batch_axis.has_value();
  return shape;
}

Sample make_sample(const Model& model, const SampleRecipe& recipe) {
  const auto states = model.likely_states();
  std::minstd_rand rng(1);
  Sample sample;
  for (const TensorInfo& info : model.get_inputs()) {
    const bool is_state = states.contains(info.name);
    Tensor& tensor = sample.feeds[info.name] =
        Tensor::zeros(info.dtype, sample_shape(info, is_state, recipe, sample));
    if (info.dtype != DType::kFloat32 || is_state) continue;
    for (float& value : tensor.mutable_values<float>())
      value = std::uniform_real_distribution<float>()(rng);
  }
  return sample;
}

}  // namespace

Sample sample_inputs(const Model& model, const Session& session, std::int64_t steps,
                     std::int64_t batch) {
  std::string first_refusal;
  for (const bool time_is_last : {true, false}) {
    Sample sample = make_sample(model, {steps, batch, time_is_last});
    try {
      (void)session.explain(sample.feeds);
      return sample;
    } catch (const Error& error) {
      if (first_refusal.empty()) first_refusal = error.what();
    }
  }
  throw Error(ErrorCode::kInvalidInput,
              "no plan for made-up inputs, so try --steps or --inputs: " + first_refusal);
}

}  // namespace rondel::cli
