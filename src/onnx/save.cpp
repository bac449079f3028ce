#include "onnx/save.h"

#include <unistd.h>

#include <atomic>
#include <fstream>
#include <limits>

#include "base/fail.h"
#include "base/function_ref.h"
#include "onnx/load.h"
#include "rondel_onnx.pb.h"

namespace rondel::onnx {
namespace {

using rondel_onnx::TensorProto;
using TensorVisitor = FunctionRef<void(TensorProto&, bool is_initializer)>;

void visit_tensors_within(google::protobuf::RepeatedPtrField<rondel_onnx::NodeProto>& nodes,
                          TensorVisitor visit) {
  for (auto& node : nodes) {
    for (auto& attribute : *node.mutable_attribute()) {
      if (attribute.has_t()) visit(*attribute.mutable_t(), false);
      if (!attribute.has_g()) continue;
      for (TensorProto& tensor : *attribute.mutable_g()->mutable_initializer()) visit(tensor, true);
      visit_tensors_within(*attribute.mutable_g()->mutable_node(), visit);
    }
  }
}

void set_elements(TensorProto& proto, std::span<const std::byte> bytes) {
  if (proto.data_location() == TensorProto::EXTERNAL) proto.clear_data_location();
  proto.clear_external_data();
  proto.clear_float_data();
  proto.clear_double_data();
  proto.clear_int32_data();
  proto.mutable_raw_data()->assign(reinterpret_cast<const char*>(bytes.data()), bytes.size());
}

bool fits_a_file(const rondel_onnx::ModelProto& proto) {
  return proto.ByteSizeLong() <= std::numeric_limits<int>::max();
}

}  // namespace

std::shared_ptr<const std::string> outline_of(rondel_onnx::ModelProto& proto,
                                              TensorReader tensors) {
  for (TensorProto& tensor : *proto.mutable_graph()->mutable_initializer()) {
    if (tensor.has_raw_data() || tensor.data_location() == TensorProto::EXTERNAL)
      set_elements(tensor, {});
  }
  const auto bring_in = [&](TensorProto& tensor, bool /*is_initializer*/) {
    if (tensor.data_location() == TensorProto::EXTERNAL)
      set_elements(tensor, tensors.read(tensor).bytes());
  };
  visit_tensors_within(*proto.mutable_graph()->mutable_node(), bring_in);
  for (auto& function : *proto.mutable_functions())
    visit_tensors_within(*function.mutable_node(), bring_in);
  return fits_a_file(proto) ? std::make_shared<const std::string>(proto.SerializeAsString())
                            : nullptr;
}

std::string file_of(const graph::Model& model, const NamedTensors& replaced) {
  rondel_onnx::ModelProto proto;
  if (!model.file_outline || !parse_model(std::as_bytes(std::span(*model.file_outline)), proto))
    fail(ErrorCode::kUnsupported, "only a model that was loaded from one ONNX file can be saved");
  std::map<std::string_view, const Tensor*> imported;
  for (const graph::Value& value : model.graph.values) {
    if (value.constant) imported[value.name] = &*value.constant;
  }
  for (std::size_t i = 0; i < model.inputs.size(); ++i) {
    if (const std::optional<Tensor>& tensor = model.defaults[i])
      imported[model.inputs[i].name] = &*tensor;
  }
  NamedTensors pending = replaced;
  const auto replace = [&](TensorProto& tensor, bool is_initializer) {
    if (!is_initializer) return;
    if (const auto entry = pending.extract(tensor.name()))
      set_elements(tensor, entry.mapped().bytes());
  };
  for (TensorProto& tensor : *proto.mutable_graph()->mutable_initializer()) {
    if (tensor.has_raw_data() && !replaced.contains(tensor.name()))
      set_elements(tensor, imported.at(tensor.name())->bytes());
    replace(tensor, true);
  }
  visit_tensors_within(*proto.mutable_graph()->mutable_node(), replace);
  if (!pending.empty()) {
    fail(ErrorCode::kUnsupported, "weight {} lies within a function, so it cannot be saved",
         quote(pending.begin()->first));
  }
  if (!fits_a_file(proto))
    fail(ErrorCode::kLimitExceeded, "expected a model of under 2 GiB to save, got {} bytes",
         proto.ByteSizeLong());
  return proto.SerializeAsString();
}

void write_file(const std::filesystem::path& path, const std::string& bytes) {
  static std::atomic<int> drafts = 0;
  const std::filesystem::path draft =
      fmt::format("{}.{}-{}.part", path.string(), getpid(), ++drafts);
  std::error_code error;
  if (std::ofstream(draft, std::ios::binary).write(bytes.data(), std::ssize(bytes)).flush()) {
    std::filesystem::rename(draft, path, error);
    if (!error) return;
  } else {
    error.assign(errno, std::generic_category());
  }
  const std::string cause = error.message();
  std::filesystem::remove(draft, error);
  fail(ErrorCode::kIo, "cannot write {}: {}", quote(path.string()), cause);
}

}  // namespace rondel::onnx
