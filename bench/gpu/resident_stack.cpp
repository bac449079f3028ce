#include "resident_stack.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cstring>

namespace rondel::gpu_bench {
namespace {

constexpr int kFlagFloats = sizeof(Word) / sizeof(float);
// A poll is a trip to L2, so a wait for a word that never comes ends after about a second.
constexpr std::int64_t kLeastPolls = 1 << 22;
// A stage may also have to wait while all earlier ones take the whole sequence.
constexpr std::int64_t kPollsPerItem = 64;

}  // namespace

template <class T>
T* ResidentStack::upload(const std::vector<T>& values) {
  memory_.push_back(machine_.upload(std::as_bytes(std::span(values))));
  return reinterpret_cast<T*>(memory_.back().get());
}

void ResidentStack::add_stage(const Affine& affine, Task task) {
  const int threads = machine_.block_threads();
  task.depth = affine.depth;
  task.lanes = static_cast<int>(std::bit_ceil((affine.depth - 1U) / kLaneDepth + 1));
  if (task.lanes * kLaneDepth > threads * kThreadFetches) {
    throw Unsupported(fmt::format("a layer reads {} values, and a block takes at most {}",
                                  affine.depth, threads * kThreadFetches));
  }
  const int teams = threads / task.lanes;
  if (shape_.hidden > teams * machine_.max_blocks())
    throw Unsupported(fmt::format("a layer needs more than {} blocks", machine_.max_blocks()));

  for (task.first_unit = 0; task.first_unit < shape_.hidden; task.first_unit += teams) {
    task.end_unit = std::min(task.first_unit + teams, shape_.hidden);
    std::vector<Quad> weights(shape_.gates() * kLaneQuads * threads);
    std::vector<Quad> bias(threads);
    for (int gate = 0; gate < shape_.gates(); ++gate) {
      for (int unit = task.first_unit; unit < task.end_unit; ++unit) {
        const int row = gate * shape_.hidden + unit;
        const int first_lane = (unit - task.first_unit) * task.lanes;
        bias[first_lane].at[gate] = affine.bias[row];
        for (int k = 0; k < affine.depth; ++k) {
          const int quad = k / 4 / task.lanes;
          const int thread = first_lane + k / 4 % task.lanes;
          weights[(gate * kLaneQuads + quad) * threads + thread].at[k % 4] =
              affine.matrix[row * affine.depth + k];
        }
      }
    }
    task.weights = upload(weights);
    task.bias = upload(bias);
    tasks_.push_back(task);
  }
}

ResidentStack::ResidentStack(const Stack& stack, Machine& machine)
    : machine_(machine), shape_(stack.shape) {
  const StackShape& s = shape_;
  if (s.batch > kMaxBatch) throw Unsupported(fmt::format("the batch is over {}", kMaxBatch));
  const std::size_t items = static_cast<std::size_t>(s.steps) * s.batch;
  const int state_floats = s.batch * 2 * s.hidden;
  const Word* below = nullptr;
  for (int level = 0; level < s.layers; ++level) {
    Word* outputs = upload(std::vector<Word>(items * s.output_width()));
    for (int direction = 0; direction < s.directions; ++direction) {
      const int index = level * s.directions + direction;
      const Layer& layer = stack.layers[index];
      Task task{};
      task.is_reversed = direction == 1;
      task.source = below;
      task.source_width = layer.input.depth;
      task.target_width = s.gates() * s.hidden;
      task.target = upload(std::vector<Word>(items * task.target_width));
      add_stage(layer.input, task);

      task.projection = task.target;
      task.source = task.target = outputs + direction * s.hidden;
      task.source_width = task.target_width = s.output_width();
      task.state_offset = index * state_floats;
      task.output_offset = level == s.layers - 1 ? direction * s.hidden : -1;
      add_stage(layer.recurrent, task);
    }
    below = outputs;
  }

  for (float*& table : states_)
    table = upload(std::vector<float>(stack.layers.size() * state_floats, NAN));
  call_.tasks = upload(tasks_);
  call_.task_count = static_cast<int>(tasks_.size());
  blocks_ = std::min(call_.task_count, machine.max_blocks());
  call_.gates = s.gates();
  call_.hidden = s.hidden;
  call_.batch = s.batch;
  call_.input = input_ = upload(std::vector<float>(items * s.features, NAN));
  result_.assign(kFlagFloats + items * s.output_width(), NAN);
  float* result = upload(result_);
  call_.timed_out = reinterpret_cast<Word*>(result);
  call_.output = result + kFlagFloats;
  call_.max_polls = kLeastPolls + kPollsPerItem * std::ssize(stack.layers) * s.steps * s.batch;
}

std::span<const float> ResidentStack::push(std::span<const float> input) {
  call_.steps = static_cast<int>(input.size()) / (shape_.batch * shape_.features);
  if (call_.steps < 1 || call_.steps > shape_.steps)
    throw std::invalid_argument(fmt::format("expected 1 to {} steps", shape_.steps));
  if (++call_.tag == 0) throw std::runtime_error("every tag has been used");
  call_.final_states = states_[call_.tag % 2];
  const std::span<float> result =
      std::span(result_).first(kFlagFloats + call_.steps * shape_.batch * shape_.output_width());
  machine_.run(call_, blocks_,
               {std::as_bytes(input), reinterpret_cast<std::byte*>(input_),
                reinterpret_cast<std::byte*>(call_.timed_out), std::as_writable_bytes(result)});
  call_.initial_states = call_.final_states;

  Word timed_out = 0;
  std::memcpy(&timed_out, result.data(), sizeof(timed_out));
  if (timed_out == call_.tag) throw std::runtime_error("a block gave up waiting for another");
  return result.subspan(kFlagFloats);
}

}  // namespace rondel::gpu_bench
