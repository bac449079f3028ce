// Session::gradients(), Session::record() and Tape.
#include "rondel/gradients.h"

#include "base/fail.h"
#include "base/string_elements.h"
#include "rondel/session.h"
#include "session/watch.h"
#include "session/weight_set.h"

namespace rondel {
namespace runtime {

struct Recording {
  std::shared_ptr<const Trainer> trainer;
  // Its results are what the backward plan reads. It goes back first, while its engine lives.
  SpareWorkspaces::Lease workspace;
  std::shared_ptr<const Plan> plan{};
  NamedTensors outputs{};
  // Those with strings, to which the values that it keeps may point.
  NamedTensors feeds{};
};

}  // namespace runtime

namespace {

std::vector<std::string> sorted_set(std::vector<std::string> names) {
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

std::vector<std::string> names_in(const NamedTensors& tensors) {
  std::vector<std::string> names;
  for (const auto& entry : tensors) names.push_back(entry.first);
  return names;
}

}  // namespace

const std::vector<std::string>& Session::trainable_weights() const {
  return weight_set_->shared().trainable_weights();
}

Tape Session::record(const NamedTensors& feeds, const std::vector<std::string>& wrt,
                     const std::vector<std::string>& output_names,
                     const GradientOptions& options) const {
  std::vector<std::string> outputs = output_names;
  for (const TensorInfo& output : get_outputs()) {
    if (output_names.empty() && kind_of(output.dtype) == 'f') outputs.push_back(output.name);
  }
  const runtime::GradientQuestion question{wrt.empty() ? trainable_weights() : sorted_set(wrt),
                                           sorted_set(std::move(outputs)), options.checkpoints};
  if (question.wrt.empty())
    fail(ErrorCode::kInvalidArgument,
         "the model has no trainable weights, so name what to differentiate");
  const runtime::Watch watch(options.run);
  const auto trainer = weight_set_->shared().trainers.get(*weight_set_, question);
  const auto recording = std::make_shared<runtime::Recording>(
      runtime::Recording{trainer, trainer->engine->lease_workspace()});
  runtime::Workspace& workspace = *recording->workspace;

  std::vector<InputBuffer> buffers;
  recording->feeds = feeds;
  own_all_strings(recording->feeds);
  for (const auto& [name, tensor] : recording->feeds)
    buffers.push_back(runtime::buffer_of(name, tensor));
  for (const std::string& name : question.wrt) {
    if (const auto weight = weights().find(name);
        weight != weights().end() && !feeds.contains(name))
      buffers.push_back(runtime::buffer_of(name, weight->second));
  }
  runtime::bind_arguments(trainer->engine->model(), buffers, workspace.arguments);
  std::vector<Index> random_key;
  runtime::bind_random_key(trainer->engine->model(), workspace.arguments, random_key);
  recording->plan = workspace.plan_for({}, watch.context())->plan;
  workspace.clear_results(*recording->plan);
  for (int output = 0; const std::string& name : question.outputs)
    recording->outputs.emplace(name, workspace.new_result(*recording->plan, output++));
  workspace.run(*recording->plan, watch.context());
  std::erase_if(recording->feeds, [](const auto& feed) {
    return feed.second.dtype() != DType::kString && feed.second.dtype() != DType::kSequence;
  });
  return Tape(recording);
}

NamedTensors Session::gradients(const NamedTensors& feeds, const NamedTensors& output_gradients,
                                const std::vector<std::string>& wrt,
                                const GradientOptions& options) const {
  if (output_gradients.empty())
    fail(ErrorCode::kInvalidArgument, "expected the gradient of at least one output, got none");
  return record(feeds, wrt, names_in(output_gradients), options)
      .gradients(output_gradients, options.run);
}

Tape::Tape(std::shared_ptr<const runtime::Recording> recording)
    : recording_(std::move(recording)) {}

const NamedTensors& Tape::outputs() const noexcept { return recording_->outputs; }

NamedTensors Tape::gradients(const NamedTensors& output_gradients,
                             const RunOptions& options) const {
  for (const auto& [name, gradient] : output_gradients) {
    const auto output = outputs().find(name);
    if (output == outputs().end())
      runtime::refuse_name(name, "the gradient of an output", outputs());
    if (type_of(gradient) != type_of(output->second)) {
      fail(ErrorCode::kInvalidInput, "the gradient of output {}: expected {}, got {}", quote(name),
           to_string(type_of(output->second)), to_string(type_of(gradient)));
    }
    runtime::check_address(runtime::buffer_of(name, gradient), "the gradient of output");
  }
  const runtime::Watch watch(options);
  const runtime::Trainer& trainer = *recording_->trainer;
  const auto workspace = trainer.backward_workspaces.lease(*trainer.engine);
  workspace->arguments.clear();
  for (const std::byte* kept : std::span(recording_->workspace->results).subspan(outputs().size()))
    workspace->arguments.emplace_back(InputBuffer{{}, {}, {}, kept});
  NamedTensors given = output_gradients;
  for (const auto& [name, output] : outputs()) {
    if (!given.contains(name)) given[name] = Tensor::zeros(output.dtype(), output.shape());
    workspace->arguments.emplace_back(runtime::buffer_of(name, given[name]));
  }
  std::vector<Tensor> results =
      workspace->run_to_tensors(*recording_->plan->source->backward, watch.context());
  NamedTensors named;
  for (std::size_t i = 0; i < results.size(); ++i)
    named.emplace(trainer.question.wrt[i], std::move(results[i]));
  return named;
}

}  // namespace rondel
