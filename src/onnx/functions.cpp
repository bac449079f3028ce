#include "onnx/functions.h"

#include <algorithm>
#include <limits>
#include <map>
#include <unordered_map>

#include "base/fail.h"
#include "base/limit_checks.h"
#include "onnx/graph_proto.h"
#include "onnx/ops/op_table.h"
#include "rondel_onnx.pb.h"

namespace rondel::onnx {
namespace {

namespace pb = rondel_onnx;
using NodeList = google::protobuf::RepeatedPtrField<pb::NodeProto>;

template <class Later, class Message>
Later later_fields(const Message& message) {
  Later later;
  if (!later.ParseFromString(message.SerializeAsString()))
    fail(ErrorCode::kInvalidModel, "function or call {} is damaged", quote(message.name()));
  return later;
}

struct Function {
  const pb::FunctionProto* proto = nullptr;
  pb::LaterFunctionFields later;
  bool is_expanding = false;
};

// One call: turns copies of the function's nodes into nodes of the caller's graph.
class Instance {
 public:
  Instance(const Function& function, const pb::NodeProto& call, Index number)
      : prefix_(fmt::format("{}#{}/", call.op_type(), number)),
        node_prefix_(call.name().empty() ? prefix_ : call.name() + "/") {
    for (int i = 0; i < function.proto->input_size(); ++i)
      arguments_[function.proto->input(i)] = i < call.input_size() ? call.input(i) : "";
    for (const auto* list : {&function.later.attribute_defaults(), &call.attribute()}) {
      for (const pb::AttributeProto& attribute : *list) attributes_[attribute.name()] = &attribute;
    }
  }

  [[nodiscard]] std::string renamed(const std::string& name) const {
    const auto argument = arguments_.find(name);
    if (argument != arguments_.end()) return argument->second;
    return name.empty() ? name : prefix_ + name;
  }

  void adapt(pb::NodeProto& node) const {
    if (!node.name().empty()) node.set_name(node_prefix_ + node.name());
    for (auto* names : {node.mutable_input(), node.mutable_output()}) {
      for (std::string& name : *names) name = renamed(name);
    }
    google::protobuf::RepeatedPtrField<pb::AttributeProto> own;
    own.Swap(node.mutable_attribute());
    for (pb::AttributeProto& attribute : own) {
      if (attribute.ref_attr_name().empty()) {
        if (attribute.has_g()) adapt(*attribute.mutable_g());
        *node.add_attribute() = std::move(attribute);
      } else if (const auto given = attributes_.find(attribute.ref_attr_name());
                 given != attributes_.end()) {
        (*node.add_attribute() = *given->second).set_name(attribute.name());
      }
    }
  }

 private:
  void adapt(pb::GraphProto& graph) const {
    for (auto* infos : {graph.mutable_input(), graph.mutable_output()}) {
      for (pb::ValueInfoProto& info : *infos) info.set_name(renamed(info.name()));
    }
    for (pb::TensorProto& tensor : *graph.mutable_initializer())
      tensor.set_name(renamed(tensor.name()));
    for (pb::SparseTensorProto& sparse : *graph.mutable_sparse_initializer())
      sparse.mutable_values()->set_name(renamed(sparse.values().name()));
    for (pb::NodeProto& node : *graph.mutable_node()) adapt(node);
  }

  std::string prefix_;
  std::string node_prefix_;
  std::unordered_map<std::string, std::string> arguments_;
  std::unordered_map<std::string, const pb::AttributeProto*> attributes_;
};

class Expander {
 public:
  Expander(const pb::ModelProto& model, const Limits& limits) : limits_(limits) {
    for (const pb::FunctionProto& proto : model.functions()) {
      const std::string name = operator_name(proto.domain(), proto.name());
      if (ops::find_operator(name) != nullptr) continue;
      const auto later = later_fields<pb::LaterFunctionFields>(proto);
      if (!functions_[name].emplace(later.overload(), Function{&proto, later}).second)
        fail(ErrorCode::kInvalidModel, "function {} is defined twice", quote(name));
    }
  }

  void expand(pb::GraphProto& graph, Index depth) {
    NodeList nodes;
    nodes.Swap(graph.mutable_node());
    for (pb::NodeProto& node : nodes) place(node, *graph.mutable_node(), depth);
  }

 private:
  Function* function_for(const pb::NodeProto& node) {
    const auto named = functions_.find(operator_name(node.domain(), node.op_type()));
    if (named == functions_.end()) return nullptr;
    const auto found = named->second.find(later_fields<pb::LaterNodeFields>(node).overload());
    return found == named->second.end() ? nullptr : &found->second;
  }

  void place(pb::NodeProto& node, NodeList& to, Index depth) {
    check_nodes(limits_, ++nodes_);
    check_nesting(limits_, depth);
    for (pb::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) expand(*attribute.mutable_g(), depth + 1);
    }
    Function* function = function_for(node);
    if (function == nullptr) {
      *to.Add() = std::move(node);
      return;
    }
    try {
      call(*function, node, to, depth);
    } catch (const Error&) {
      throw current_error(
          fmt::format("the call {} of function {}", quote(node.name()), quote(node.op_type())));
    }
  }

  void call(Function& function, const pb::NodeProto& node, NodeList& to, Index depth) {
    const pb::FunctionProto& proto = *function.proto;
    if (function.is_expanding) fail(ErrorCode::kInvalidModel, "the function calls itself");
    if (node.input_size() > proto.input_size() || node.output_size() > proto.output_size()) {
      fail(ErrorCode::kInvalidModel, "expected at most {} inputs and {} outputs, got {} and {}",
           proto.input_size(), proto.output_size(), node.input_size(), node.output_size());
    }
    const Instance instance(function, node, nodes_);
    count_bytes(proto.ByteSizeLong() + function.later.ByteSizeLong());
    function.is_expanding = true;
    for (pb::NodeProto copy : proto.node()) {
      instance.adapt(copy);
      count_bytes(copy.ByteSizeLong());
      place(copy, to, depth + 1);
    }
    function.is_expanding = false;
    // A function may return one of its inputs, or one value twice.
    for (int i = 0; i < node.output_size(); ++i) {
      if (node.output(i).empty()) continue;
      pb::NodeProto& result = *to.Add();
      result.set_op_type("Identity");
      result.add_input(instance.renamed(proto.output(i)));
      result.add_output(node.output(i));
    }
  }

  void count_bytes(std::size_t bytes) {
    bytes_ += static_cast<Index>(bytes);
    check_memory(limits_, bytes_, "the expanded functions");
    if (bytes_ > std::numeric_limits<int>::max())
      fail(ErrorCode::kLimitExceeded, "the expanded functions take over 2 GiB");
  }

  const Limits& limits_;
  std::map<std::string, std::map<std::string, Function>> functions_;  // By name, then by overload.
  Index nodes_ = 0;
  Index bytes_ = 0;
};

}  // namespace

void expand_functions(pb::ModelProto& model, const Limits& limits) {
  if (model.functions_size() > 0) Expander(model, limits).expand(*model.mutable_graph(), 0);
}

}  // namespace rondel::onnx
