#include "rondel/session.h"

#include <algorithm>

#include "base/fail.h"
#include "base/string_elements.h"
#include "compile/report.h"
#include "onnx/ops/op_table.h"
#include "onnx/save.h"
#include "session/chunked_run.h"
#include "session/engine.h"
#include "session/feeds.h"
#include "session/stream_core.h"
#include "session/watch.h"
#include "session/weight_set.h"

namespace rondel {

Session::Session(const std::filesystem::path& onnx_file, const SessionOptions& options)
    : Session(Model::load(onnx_file, options.limits), options) {}

Session::Session(std::span<const std::byte> onnx_bytes, const SessionOptions& options)
    : Session(Model::load(onnx_bytes, options.limits), options) {}

Session::Session(const Model& model, const SessionOptions& options)
    : weight_set_(std::make_shared<runtime::WeightSet>(model, options)) {}

const std::shared_ptr<const runtime::Engine>& Session::engine() const {
  return weight_set_->engine();
}

PlanReport Session::explain(const NamedTensors& feeds) const {
  const auto workspace = engine()->lease_workspace();
  runtime::bind_arguments(engine()->model(), workspace->view(feeds), workspace->arguments);
  return runtime::report_on(*workspace->plan_for({}, nullptr)->plan);
}

const std::vector<TensorInfo>& Session::get_inputs() const noexcept {
  return weight_set_->shared().required_inputs;
}
const std::vector<TensorInfo>& Session::get_outputs() const noexcept {
  return weight_set_->shared().model.contents().outputs;
}
const ModelMetadata& Session::metadata() const noexcept {
  return weight_set_->shared().model.metadata();
}

std::vector<Tensor> Session::run(const NamedTensors& feeds) const { return run({}, feeds); }

std::vector<Tensor> Session::run(const std::vector<std::string>& output_names,
                                 const NamedTensors& feeds, const RunOptions& options) const {
  const auto place_of = [&](const std::string& name) {
    return ir::index_of(get_outputs(), name, "output");
  };
  std::ranges::for_each(output_names, place_of);
  const runtime::Watch watch(options);
  const auto workspace = engine()->lease_workspace();
  runtime::bind_arguments(engine()->model(), workspace->view(feeds), workspace->arguments);
  std::vector<Index> random_key;
  runtime::bind_random_key(engine()->model(), workspace->arguments, random_key);
  const std::shared_ptr<const runtime::CachedPlan> cached =
      workspace->plan_for({}, watch.context());
  const runtime::Plan& plan = *cached->plan;

  std::vector<Tensor> outputs;
  outputs.reserve(std::max(output_names.size(), plan.output_types.size()));
  workspace->clear_results(plan);
  for (int i = 0; output_names.empty() && i < std::ssize(plan.output_types); ++i)
    outputs.push_back(workspace->new_result(plan, i));
  for (const std::string& name : output_names) {
    const auto first = std::ranges::find(output_names, name) - output_names.begin();
    outputs.push_back(first < std::ssize(outputs) ? outputs[first]
                                                  : workspace->new_result(plan, place_of(name)));
  }
  runtime::run_in_bounded_memory(*engine(), plan, *workspace, watch.context());
  std::ranges::for_each(outputs, own_strings);
  return outputs;
}

void Session::run_async(NamedTensors feeds, RunCallback done, RunOptions options) const {
  if (!done) fail(ErrorCode::kInvalidArgument, "expected a callback, got an empty function");
  engine()->queue().post([session = *this, feeds = std::move(feeds), done = std::move(done),
                          options = std::move(options)] {
    std::exception_ptr error;
    std::vector<Tensor> outputs;
    try {
      outputs = session.run({}, feeds, options);
    } catch (...) {
      error = std::current_exception();
    }
    done(std::move(error), std::move(outputs));
  });
}

Stream Session::stream() const {
  return Stream(std::make_unique<runtime::StreamCore>(
      engine(),
      engine()->stream_specs().inferred(*engine(), weight_set_->shared().model.contents())));
}

Stream Session::stream(const StatePairs& states) const {
  return Stream(std::make_unique<runtime::StreamCore>(
      engine(), engine()->stream_specs().get(*engine(), states, {})));
}

Stream Session::stateless_stream() const {
  return Stream(std::make_unique<runtime::StreamCore>(
      engine(), engine()->stream_specs().stateless(*engine())));
}

Stream Session::stream_along(const TimeAxes& time_axes) const {
  return Stream(std::make_unique<runtime::StreamCore>(
      engine(), engine()->stream_specs().get(*engine(), {}, time_axes)));
}

const NamedTensors& Session::weights() const noexcept { return weight_set_->weights(); }

Session Session::with_weights(const NamedTensors& weights) const {
  Session revised = *this;
  revised.weight_set_ = std::make_shared<runtime::WeightSet>(*weight_set_, weights);
  return revised;
}

std::vector<std::byte> Session::to_onnx() const {
  const std::string file = weight_set_->file();
  const std::span<const std::byte> bytes = std::as_bytes(std::span(file));
  return {bytes.begin(), bytes.end()};
}

void Session::save(const std::filesystem::path& onnx_file) const {
  onnx::write_file(onnx_file, weight_set_->file());
}

std::uint64_t Session::fingerprint() const noexcept { return weight_set_->fingerprint(); }
int Session::threads() const noexcept { return weight_set_->shared().threads; }
std::string_view Session::instruction_set() const noexcept {
  return weight_set_->shared().instruction_set;
}

std::string_view version() noexcept { return RONDEL_VERSION; }
std::vector<std::string_view> supported_operators() { return ops::operator_names(); }

}  // namespace rondel
