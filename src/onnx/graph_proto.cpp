#include "onnx/graph_proto.h"

#include <memory_resource>
#include <set>
#include <unordered_map>
#include <variant>

#include "base/fail.h"
#include "base/limit_checks.h"
#include "ir/element_codes.h"
#include "ir/operator_call.h"
#include "onnx/infer_types.h"
#include "onnx/ops/op_table.h"
#include "onnx/stored_weights.h"
#include "rondel_onnx.pb.h"

namespace rondel::onnx {
namespace {

namespace pb = rondel_onnx;
using ir::kAbsent;
using ir::ValueId;

std::shared_ptr<ir::OperatorCall> call_for(const pb::NodeProto& node, int opset) {
  auto call = std::make_shared<ir::OperatorCall>();
  call->name = operator_name(node.domain(), node.op_type());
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

std::optional<std::vector<Dimension>> read_shape(const pb::TypeProto& type) {
  if (!type.tensor_type().has_shape()) return std::nullopt;
  std::vector<Dimension> shape;
  for (const auto& dim : type.tensor_type().shape().dim()) {
    Dimension& dimension = shape.emplace_back(Dimension{std::nullopt, dim.dim_param()});
    // Some exporters write -1 for a free dimension.
    if (dim.has_dim_value() && dim.dim_value() >= 0) dimension.extent = dim.dim_value();
  }
  return shape;
}

TensorInfo read_info(const pb::ValueInfoProto& proto) {
  const bool is_sequence = proto.type().has_sequence_type();
  const pb::TypeProto& item = is_sequence ? proto.type().sequence_type().elem_type() : proto.type();
  if (!item.has_tensor_type()) {
    fail(ErrorCode::kUnsupported,
         "expected a tensor or a sequence of tensors, got a map, an optional or no type");
  }
  const DType dtype = ir::dtype_from_onnx(item.tensor_type().elem_type());
  return is_sequence ? TensorInfo{proto.name(), DType::kSequence, {}, dtype}
                     : TensorInfo{proto.name(), dtype, read_shape(item)};
}

// Converters and people who add an output by name leave its type out.
bool lacks_type(const pb::TypeProto& type) {
  if (type.has_sequence_type()) return lacks_type(type.sequence_type().elem_type());
  return type.has_tensor_type() ? type.tensor_type().elem_type() == 0 : type.ByteSizeLong() == 0;
}

// Fills in the declarations of such outputs.
void complete_outputs(const pb::GraphProto& proto, ir::Model& model) {
  std::vector<std::optional<ElementType>> types;
  for (int i = 0; i < proto.output_size(); ++i) {
    const pb::ValueInfoProto& output = proto.output(i);
    if (!lacks_type(output.type())) continue;
    if (types.empty()) types = infer_output_types(model);
    const std::optional<ElementType> type = types[i];
    if (!type) {
      fail(ErrorCode::kUnsupported, "output {}: it declares no type, and the nodes do not tell it",
           quote(output.name()));
    }
    model.outputs[i] = type->is_sequence
                           ? TensorInfo{output.name(), DType::kSequence, {}, type->dtype}
                           : TensorInfo{output.name(), type->dtype, read_shape(output.type())};
  }
}

// What names an initializer, dense or sparse.
const pb::TensorProto& named_part(const pb::TensorProto& proto) { return proto; }
const pb::TensorProto& named_part(const pb::SparseTensorProto& proto) { return proto.values(); }

template <class Visitor>
void for_each_initializer(const pb::GraphProto& graph, const Visitor& visit) {
  for (const pb::TensorProto& tensor : graph.initializer()) visit(tensor);
  for (const pb::SparseTensorProto& tensor : graph.sparse_initializer()) visit(tensor);
}

// What all of a model's graphs share.
struct Import {
  int opset;
  TensorReader& tensors;
  const Limits& limits;
  Index nodes = 0;
  // The first form that rondel lacks. Import goes on past it, to find the missing operators too:
  // their user should learn of them now, and they are often what brought the form.
  std::optional<Error> unsupported{};
  std::set<std::string> four_bit_names{};

  // As within(), but what is unsupported gives an empty result.
  template <class Context, class Work>
  std::invoke_result_t<Work> attempt(const Context& context, const Work& work) {
    try {
      return within(context, work);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kUnsupported) throw;
      if (!unsupported) unsupported = error;
      return {};
    }
  }

  TensorInfo info(const pb::ValueInfoProto& proto, const char* role) {
    return attempt([&] { return fmt::format("{} {}", role, quote(proto.name())); },
                   [&] { return read_info(proto); });
  }
  template <class Proto>
  Tensor initializer(const Proto& proto) {
    return attempt([&] { return "initializer " + quote(named_part(proto).name()); },
                   [&] { return tensors.read(proto); });
  }
};

// One graph being imported, and the names that it defines.
class Scope {
 public:
  Scope(Import& shared, Scope* outer)
      : import_(shared), outer_(outer), depth_(outer != nullptr ? outer->depth_ + 1 : 0) {
    check_nesting(import_.limits, depth_);
  }

  void add_input(const std::string& name) { graph_.inputs.push_back(define(name)); }

  template <class Proto>
  void add_initializer(const Proto& proto) {
    const pb::TensorProto& named = named_part(proto);
    name_value(named.name(), graph_.add_constant(import_.initializer(proto)));
    graph_.values.back().name = tagged_name(named.doc_string(), named.name());
    if (has_four_bits(named.data_type())) import_.four_bit_names.insert(named.name());
  }

  // After the inputs and initializers.
  ir::Graph finish(const pb::GraphProto& proto) {
    check_nodes(import_.limits, import_.nodes += proto.node_size());
    graph_.nodes.reserve(proto.node_size());
    graph_.values.reserve(graph_.values.size() + proto.node_size());
    // Sparse, since in a large graph each collision is a cache miss.
    values_.reserve(4 * (values_.size() + proto.node_size()));
    // All outputs first, since a file need not list its nodes in order.
    std::vector<std::shared_ptr<ir::OperatorCall>> calls;
    for (const pb::NodeProto& source : proto.node()) {
      const auto& call = calls.emplace_back(call_for(source, import_.opset));
      ir::Node& node = graph_.nodes.emplace_back(ir::Node{call->label(), call, {}, {}});
      for (const std::string& name : source.output()) {
        node.outputs.push_back(
            name.empty() ? kAbsent
                         : within([&] { return node.label; }, [&] { return define(name); }));
      }
    }
    for (int i = 0; i < proto.node_size(); ++i) {
      ir::Node& node = graph_.nodes[i];
      within([&] { return node.label; }, [&] { read_node(proto.node(i), *calls[i], node); });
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
  ValueId define(const std::string& name) { return name_value(name, graph_.add_value()); }

  ValueId resolve(const std::string& name) {
    if (const auto found = values_.find(name); found != values_.end()) return found->second;
    if (outer_ == nullptr)
      fail(ErrorCode::kInvalidModel, "tensor {} is never defined", quote(name));
    captured_.push_back(outer_->resolve(name));
    add_input(name);
    return graph_.inputs.back();
  }

  void read_node(const pb::NodeProto& source, ir::OperatorCall& call, ir::Node& node) {
    if (call.opset < ops::kOldestOpset) {
      const ops::OpDef* row = ops::find_operator(call.name);
      if (row == nullptr || call.opset < row->oldest_opset) refuse_opset(call.opset);
    }
    for (const std::string& name : source.input()) {
      node.inputs.push_back(name.empty() ? kAbsent : resolve(name));
      // They are held in 8 bits, so anything that made such a number would saturate too late.
      if (import_.four_bit_names.contains(name) && !call.name.ends_with("DequantizeLinear"))
        fail(ErrorCode::kUnsupported, "4-bit integers may only be the weights of DequantizeLinear");
    }
    for (const pb::AttributeProto& attribute : source.attribute()) {
      call.attributes.emplace(attribute.name(),
                              attribute.type() == pb::AttributeProto::GRAPH
                                  ? read_subgraph(attribute.g(), node)
                                  : import_.attempt([&] { return node.label; },
                                                    [&] { return read_attribute(attribute); }));
      if (call.name == "Constant" && node.outputs.size() == 1 && node.outputs[0] != kAbsent)
        graph_.values[node.outputs[0]].name = tagged_name(attribute.doc_string(), source.output(0));
      if (has_four_bits(attribute.t().data_type()))
        fail(ErrorCode::kUnsupported, "4-bit integers may only be in initializers");
    }
  }

  ir::Attribute read_attribute(const pb::AttributeProto& a) {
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
        return import_.tensors.read(a.t());
      case pb::AttributeProto::SPARSE_TENSOR:
        return import_.tensors.read(a.sparse_tensor());
      case pb::AttributeProto::TYPE_PROTO:
        return a.tp().SerializeAsString();
      default:
        fail(ErrorCode::kUnsupported, "attribute {} is of unsupported kind {}", quote(a.name()),
             pb::AttributeProto::AttributeType_Name(a.type()));
    }
  }

  ir::Subgraph read_subgraph(const pb::GraphProto& proto, ir::Node& node) {
    Scope inner(import_, this);
    for_each_initializer(proto, [&](const auto& tensor) { inner.add_initializer(tensor); });
    for (const pb::ValueInfoProto& input : proto.input()) {
      if (inner.values_.contains(input.name())) continue;
      inner.add_input(input.name());
      // A Loop's body chooses whether it gets the number of the pass as a scalar or a vector.
      if (input.type().tensor_type().shape().dim_size() == 1)
        inner.graph_.values.back().type.shape = {1};
    }
    ir::Subgraph subgraph{std::make_shared<ir::Graph>(inner.finish(proto)), {}};
    for (const ValueId value : inner.captured_) {
      subgraph.captures.push_back(static_cast<int>(node.inputs.size()));
      node.inputs.push_back(value);
    }
    return subgraph;
  }

  Import& import_;
  Scope* outer_;
  Index depth_;
  ir::Graph graph_;
  std::pmr::monotonic_buffer_resource name_memory_;
  std::pmr::unordered_map<std::string_view, ValueId> values_{
      &name_memory_};    // The proto has the text.
  ir::Values captured_;  // The outer scope's values behind the last inputs.
};

}  // namespace

bool is_standard(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

std::string operator_name(const std::string& domain, const std::string& type) {
  return is_standard(domain) ? type : domain + "." + type;
}

void refuse_opset(Index opset) {
  fail(ErrorCode::kUnsupported, "expected opset {} to {}, got {}", ops::kOldestOpset,
       ops::kNewestOpset, opset);
}

ir::Model import_graph(const pb::ModelProto& proto, int opset, TensorReader& tensors,
                       const Limits& limits) {
  Import shared{opset, tensors, limits};
  Scope scope(shared, nullptr);
  ir::Model model;
  using Initializer = std::variant<const pb::TensorProto*, const pb::SparseTensorProto*>;
  std::unordered_map<std::string, Initializer> initializers;
  for_each_initializer(proto.graph(), [&](const auto& tensor) {
    const std::string& name = named_part(tensor).name();
    if (!initializers.emplace(name, &tensor).second)
      fail(ErrorCode::kInvalidModel, "tensor {} is defined twice", quote(name));
  });
  for (const pb::ValueInfoProto& input : proto.graph().input()) {
    const auto initializer = initializers.find(input.name());
    const bool has_default = initializer != initializers.end();
    // Before IR version 4 every initializer had to be listed as an input too.
    if (has_default && proto.ir_version() < 4) continue;
    scope.add_input(input.name());
    model.inputs.push_back(shared.info(input, "input"));
    model.defaults.emplace_back();
    if (has_default) {
      model.defaults.back() = std::visit(
          [&](const auto* tensor) { return shared.initializer(*tensor); }, initializer->second);
      initializers.erase(initializer);
    }
  }
  for_each_initializer(proto.graph(), [&](const auto& tensor) {
    if (initializers.contains(named_part(tensor).name())) scope.add_initializer(tensor);
  });
  for (const pb::ValueInfoProto& output : proto.graph().output())
    model.outputs.push_back(lacks_type(output.type()) ? TensorInfo{}
                                                      : shared.info(output, "output"));
  model.graph = scope.finish(proto.graph());
  shared.attempt([] { return std::string("the graph"); },
                 [&] {
                   complete_outputs(proto.graph(), model);
                   return true;
                 });
  if (!shared.unsupported) return model;
  const std::set<std::string> missing = ops::missing_operators(model.graph);
  fail(ErrorCode::kUnsupported, "{}{}", shared.unsupported->what(),
       missing.empty() ? ""
                       : "; and the model uses operators that rondel lacks: " + quote_all(missing));
}

}  // namespace rondel::onnx
