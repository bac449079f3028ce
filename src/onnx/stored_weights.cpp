#include "onnx/stored_weights.h"

#include <fmt/core.h>

#include <string_view>
#include <unordered_map>

#include "onnx/graph_proto.h"
#include "rondel_onnx.pb.h"

namespace rondel::onnx {
namespace {

namespace pb = rondel_onnx;

constexpr std::string_view kWeightTag = "rondel weight: ";

bool stores_floats(const pb::TensorProto& tensor) {
  const int type = tensor.data_type();
  return type == pb::TensorProto::FLOAT || type == pb::TensorProto::DOUBLE ||
         type == pb::TensorProto::FLOAT16 || type == pb::TensorProto::BFLOAT16;
}

bool stores_floats(const pb::AttributeProto& attribute) {
  return attribute.ref_attr_name().empty() &&
         (attribute.type() == pb::AttributeProto::FLOAT ||
          attribute.type() == pb::AttributeProto::FLOATS || stores_floats(attribute.t()) ||
          stores_floats(attribute.sparse_tensor().values()));
}

class WeightWalk {
 public:
  WeightWalk(pb::ModelProto& model, WeightVisitor visit) : model_(model), visit_(visit) {}

  void run() && {
    const pb::GraphProto& graph = model_.graph();
    for (const pb::ValueInfoProto& input : graph.input()) uses_[input.name()] = 1;
    for (const pb::TensorProto& tensor : graph.initializer()) uses_.erase(tensor.name());
    for (const auto& sparse : graph.sparse_initializer()) uses_.erase(sparse.values().name());
    walk(*model_.mutable_graph());
    for (pb::FunctionProto& function : *model_.mutable_functions()) {
      prefix_ = function.name() + "/";
      walk(*function.mutable_node());
    }
  }

 private:
  void found(const std::string& own, StoredWeight weight, bool names_a_value = true) {
    const std::string plain = prefix_ + own;
    std::string name = plain;
    while (!uses_.emplace(name, 1).second) name = fmt::format("{}#{}", plain, ++uses_[plain]);
    visit_(name, weight, !names_a_value || name != own);
  }

  void walk(pb::GraphProto& graph) {
    for (pb::TensorProto& tensor : *graph.mutable_initializer()) {
      if (stores_floats(tensor)) found(tensor.name(), &tensor);
    }
    for (pb::SparseTensorProto& sparse : *graph.mutable_sparse_initializer()) {
      if (stores_floats(sparse.values())) found(sparse.values().name(), &sparse);
    }
    walk(*graph.mutable_node());
  }

  // A graph's own weights come before those of its subgraphs, so that they keep their names.
  void walk(google::protobuf::RepeatedPtrField<pb::NodeProto>& nodes) {
    for (pb::NodeProto& node : nodes) {
      const bool is_constant = is_standard(node.domain()) && node.op_type() == "Constant";
      const bool may_be_call = model_.functions_size() > 0 && !is_standard(node.domain());
      for (pb::AttributeProto& attribute : *node.mutable_attribute()) {
        if (node.output_size() == 0 || !stores_floats(attribute)) continue;
        if (is_constant) found(node.output(0), &attribute);
        if (may_be_call) found(node.output(0) + "." + attribute.name(), &attribute, false);
      }
    }
    for (pb::NodeProto& node : nodes) {
      for (pb::AttributeProto& attribute : *node.mutable_attribute()) {
        if (attribute.has_g()) walk(*attribute.mutable_g());
      }
    }
  }

  pb::ModelProto& model_;
  WeightVisitor visit_;
  std::string prefix_;
  std::unordered_map<std::string, int> uses_;
};

}  // namespace

void visit_weights(pb::ModelProto& model, WeightVisitor visit) { WeightWalk(model, visit).run(); }

bool tag_renamed_weights(pb::ModelProto& model) {
  bool has_changed = false;
  visit_weights(model, [&](const std::string& name, StoredWeight weight, bool is_renamed) {
    const auto tag = [&](auto& message) {
      // A doc string of the file's own that looks like a tag must not pass for one.
      if (!is_renamed && !message.doc_string().starts_with(kWeightTag)) return;
      message.set_doc_string(std::string(kWeightTag) + name);
      has_changed = true;
    };
    if (auto** tensor = std::get_if<pb::TensorProto*>(&weight)) tag(**tensor);
    if (auto** attribute = std::get_if<pb::AttributeProto*>(&weight)) tag(**attribute);
    if (auto** sparse = std::get_if<pb::SparseTensorProto*>(&weight))
      tag(*(*sparse)->mutable_values());
  });
  return has_changed;
}

std::string tagged_name(const std::string& doc_string, const std::string& own) {
  return doc_string.starts_with(kWeightTag) ? doc_string.substr(kWeightTag.size()) : own;
}

}  // namespace rondel::onnx
