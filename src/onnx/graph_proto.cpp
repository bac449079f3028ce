#include "onnx/graph_proto.h"

#include <unordered_map>

#include "base/fail.h"
#include "graph/element_codes.h"
#include "graph/operator_call.h"
#include "onnx/tensor_proto.h"
#include "rondel_onnx.pb.h"

namespace rondel::onnx {
namespace {

namespace pb = rondel_onnx;
using graph::kAbsent;
using graph::ValueId;

std::shared_ptr<graph::OperatorCall> call_for(const pb::NodeProto& node, int opset) {
  auto call = std::make_shared<graph::OperatorCall>();
  call->name = operator_name(node);
  call->node_name = node.name().empty() && node.output_size() > 0 ? node.output(0) : node.name();
  call->opset = opset;
  call->own_inputs = node.input_size();
  return call;
}

// Runs `work`, and puts context() in front of any error's message.
template <class Context, class Work>
auto within(const Context& context, const Work& work) {
  try {
    return work();
  } catch (const std::exception&) {
    throw current_error(context());
  }
}

TensorInfo read_info(const pb::ValueInfoProto& proto, const char* role) {
  return within(
      [&] { return fmt::format("{} {}", role, quote(proto.name())); },
      [&] {
        if (!proto.type().has_tensor_type()) {
          fail(ErrorCode::kUnsupported,
               "expected a tensor, got a sequence, map, optional or no type");
        }
        const auto& type = proto.type().tensor_type();
        TensorInfo info{proto.name(), graph::dtype_from_onnx(type.elem_type()), std::nullopt};
        if (type.has_shape()) info.shape.emplace();
        for (const auto& dim : type.shape().dim()) {
          Dimension& dimension = info.shape->emplace_back(Dimension{std::nullopt, dim.dim_param()});
          // Some exporters write -1 for a free dimension.
          if (dim.has_dim_value() && dim.dim_value() >= 0) dimension.extent = dim.dim_value();
        }
        return info;
      });
}

// One graph being imported, and the names that it defines.
class Scope {
 public:
  Scope(int opset, const std::optional<std::filesystem::path>& folder, Scope* outer)
      : opset_(opset), folder_(folder), outer_(outer) {}

  void add_input(const std::string& name) { graph_.inputs.push_back(define(name)); }

  [[nodiscard]] Tensor read_initializer(const pb::TensorProto& proto) const {
    return within([&] { return "initializer " + quote(proto.name()); },
                  [&] { return read_tensor(proto, folder_); });
  }
  void add_initializer(const pb::TensorProto& proto) {
    name_value(proto.name(), graph_.add_constant(read_initializer(proto)));
  }

  // After the inputs and initializers.
  graph::Graph finish(const pb::GraphProto& proto) {
    if (proto.sparse_initializer_size() > 0) {
      fail(ErrorCode::kUnsupported, "sparse initializers are not supported");
    }
    // All outputs first, since a file need not list its nodes in order.
    for (const pb::NodeProto& source : proto.node()) {
      graph::Node& node =
          graph_.nodes.emplace_back(graph::Node{call_for(source, opset_)->label(), {}, {}, {}});
      for (const std::string& name : source.output()) {
        node.outputs.push_back(name.empty() ? kAbsent : define(name));
      }
    }
    for (int i = 0; i < proto.node_size(); ++i) {
      graph::Node& node = graph_.nodes[i];
      within([&] { return node.label; }, [&] { read_node(proto.node(i), node); });
    }
    for (const pb::ValueInfoProto& output : proto.output())
      graph_.outputs.push_back(resolve(output.name()));
    graph_.sort();
    return std::move(graph_);
  }

 private:
  ValueId name_value(const std::string& name, ValueId value) {
    if (!values_.emplace(name, value).second) {
      fail(ErrorCode::kInvalidModel, "tensor {} is defined twice", quote(name));
    }
    graph_.values[value].name = name;
    return value;
  }
  ValueId define(const std::string& name) { return name_value(name, graph_.add_value({})); }

  ValueId resolve(const std::string& name) {
    if (const auto found = values_.find(name); found != values_.end()) return found->second;
    if (outer_ == nullptr)
      fail(ErrorCode::kInvalidModel, "tensor {} is never defined", quote(name));
    captured_.push_back(outer_->resolve(name));
    add_input(name);
    return graph_.inputs.back();
  }

  void read_node(const pb::NodeProto& source, graph::Node& node) {
    auto call = call_for(source, opset_);
    for (const std::string& name : source.input())
      node.inputs.push_back(name.empty() ? kAbsent : resolve(name));
    for (const pb::AttributeProto& attribute : source.attribute()) {
      call->attributes.emplace(attribute.name(), read_attribute(attribute, node));
    }
    node.operation = std::move(call);
  }

  graph::Attribute read_attribute(const pb::AttributeProto& a, graph::Node& node) {
    switch (a.type()) {
      case pb::AttributeProto::INT:
        return Index{a.i()};
      case pb::AttributeProto::FLOAT:
        return a.f();
      case pb::AttributeProto::STRING:
        return a.s();
      case pb::AttributeProto::INTS:
        return Shape(a.ints().begin(), a.ints().end());
      case pb::AttributeProto::FLOATS:
        return std::vector(a.floats().begin(), a.floats().end());
      case pb::AttributeProto::STRINGS:
        return std::vector(a.strings().begin(), a.strings().end());
      case pb::AttributeProto::TENSOR:
        return read_tensor(a.t(), folder_);
      case pb::AttributeProto::GRAPH:
        return read_subgraph(a.g(), node);
      default:
        fail(ErrorCode::kUnsupported, "attribute {} is of unsupported kind {}", quote(a.name()),
             pb::AttributeProto::AttributeType_Name(a.type()));
    }
  }

  graph::Subgraph read_subgraph(const pb::GraphProto& proto, graph::Node& node) {
    Scope inner(opset_, folder_, this);
    for (const pb::TensorProto& initializer : proto.initializer())
      inner.add_initializer(initializer);
    for (const pb::ValueInfoProto& input : proto.input()) {
      if (!inner.values_.contains(input.name())) inner.add_input(input.name());
    }
    graph::Subgraph subgraph{std::make_shared<graph::Graph>(inner.finish(proto)), {}};
    for (const ValueId value : inner.captured_) {
      subgraph.captures.push_back(static_cast<int>(node.inputs.size()));
      node.inputs.push_back(value);
    }
    return subgraph;
  }

  int opset_;
  const std::optional<std::filesystem::path>& folder_;
  Scope* outer_;
  graph::Graph graph_;
  std::unordered_map<std::string, ValueId> values_;
  graph::Values captured_;  // The outer scope's values behind the last inputs.
};

}  // namespace

bool is_standard(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

std::string operator_name(const pb::NodeProto& node) {
  return is_standard(node.domain()) ? node.op_type() : node.domain() + "." + node.op_type();
}

graph::Model import_graph(const pb::ModelProto& proto, int opset,
                          const std::optional<std::filesystem::path>& folder) {
  Scope scope(opset, folder, nullptr);
  graph::Model model;
  std::unordered_map<std::string, const pb::TensorProto*> initializers;
  for (const pb::TensorProto& tensor : proto.graph().initializer()) {
    if (!initializers.emplace(tensor.name(), &tensor).second) {
      fail(ErrorCode::kInvalidModel, "tensor {} is defined twice", quote(tensor.name()));
    }
  }
  for (const pb::ValueInfoProto& input : proto.graph().input()) {
    const auto initializer = initializers.find(input.name());
    const bool has_default = initializer != initializers.end();
    // Before IR version 4 every initializer had to be listed as an input too.
    if (has_default && proto.ir_version() < 4) continue;
    scope.add_input(input.name());
    model.inputs.push_back(read_info(input, "input"));
    model.defaults.emplace_back();
    if (has_default) {
      model.defaults.back() = scope.read_initializer(*initializer->second);
      initializers.erase(initializer);
    }
  }
  for (const pb::TensorProto& tensor : proto.graph().initializer()) {
    if (initializers.contains(tensor.name())) scope.add_initializer(tensor);
  }
  for (const pb::ValueInfoProto& output : proto.graph().output())
    model.outputs.push_back(read_info(output, "output"));
  model.graph = scope.finish(proto.graph());
  return model;
}

}  // namespace rondel::onnx
