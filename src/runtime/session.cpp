#include "rondel/session.h"

#include "onnx/load.h"
#include "ops/op_table.h"
#include "runtime/engine.h"
#include "runtime/feeds.h"
#include "runtime/report.h"

namespace rondel {

Session::Session(const std::filesystem::path& onnx_file, const SessionOptions& options)
    : engine_(
          std::make_shared<runtime::Engine>(onnx::load_file(onnx_file, options.limits), options)) {}

Session::Session(std::span<const std::byte> onnx_bytes, const SessionOptions& options)
    : engine_(std::make_shared<runtime::Engine>(onnx::load_bytes(onnx_bytes, options.limits),
                                                options)) {}

Session::Session(const Model& model, const SessionOptions& options)
    : engine_(std::make_shared<runtime::Engine>(model.contents(), options)) {}

PlanReport Session::explain(const NamedTensors& feeds) const {
  const runtime::Inputs inputs = runtime::bind_feeds(engine_->model(), feeds);
  runtime::PlanRequest request{inputs};
  return runtime::report_on(engine_->resolve(request)->program);
}

const std::vector<TensorInfo>& Session::get_inputs() const noexcept {
  return engine_->required_inputs();
}
const std::vector<TensorInfo>& Session::get_outputs() const noexcept {
  return engine_->model().outputs;
}

std::vector<Tensor> Session::run(const NamedTensors& feeds) const {
  return engine_->run(runtime::bind_feeds(engine_->model(), feeds));
}

std::vector<Tensor> Session::run(const std::vector<std::string>& output_names,
                                 const NamedTensors& feeds) const {
  if (output_names.empty()) return run(feeds);
  std::vector<int> wanted;
  wanted.reserve(output_names.size());
  for (const std::string& name : output_names)
    wanted.push_back(graph::index_of(get_outputs(), name, "output"));
  const std::vector<Tensor> all = run(feeds);
  std::vector<Tensor> outputs;
  outputs.reserve(wanted.size());
  for (const int index : wanted) outputs.push_back(all[index]);
  return outputs;
}

int Session::threads() const noexcept { return engine_->target().threads; }
std::string_view Session::instruction_set() const noexcept {
  return engine_->target().kernels.name;
}

std::string_view version() noexcept { return RONDEL_VERSION; }
std::vector<std::string_view> supported_operators() { return ops::operator_names(); }

}  // namespace rondel
