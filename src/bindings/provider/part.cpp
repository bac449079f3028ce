// rondel's public interface reads subgraphs only from ONNX files, so the nodes are written as one.
#include "part.h"

#include <algorithm>
#include <cstdint>
#include <set>
#include <span>

#include "rondel/error.h"
#include "rondel_onnx.pb.h"

namespace rondel::provider {
namespace {

namespace pb = rondel_onnx;

std::string name_or_blank(const Ort::ConstValueInfo& value) {
  return value == nullptr ? "" : value.GetName();
}

void write_tensor(const Ort::ConstValue& value, pb::TensorProto& proto) {
  const Ort::TensorTypeAndShapeInfo type = value.GetTensorTypeAndShapeInfo();
  if (!dtype_from(type.GetElementType()))
    throw Error(ErrorCode::kUnsupported, "a constant has an element type that is not a number");
  proto.set_data_type(type.GetElementType());
  for (const std::int64_t extent : type.GetShape()) proto.add_dims(extent);
  if (const std::size_t bytes = value.GetTensorSizeInBytes(); bytes > 0)
    proto.set_raw_data(value.GetTensorRawData(), bytes);
}

void write_initializer(const Ort::ConstValueInfo& constant, pb::GraphProto& graph) {
  Ort::ConstValue value{nullptr};
  Ort::ThrowOnError(constant.GetInitializer(value));
  pb::TensorProto& proto = *graph.add_initializer();
  proto.set_name(constant.GetName());
  write_tensor(value, proto);
}

template <class T>
T single_value(const Ort::ConstOpAttr& attribute) {
  T value{};
  Ort::ThrowOnError(attribute.GetValue(value));
  return value;
}

template <class T>
std::vector<T> listed_values(const Ort::ConstOpAttr& attribute) {
  std::vector<T> values;
  Ort::ThrowOnError(attribute.GetValueArray(values));
  return values;
}

void write_attribute(const Ort::ConstOpAttr& attribute, pb::AttributeProto& proto) {
  proto.set_name(attribute.GetName());
  switch (attribute.GetType()) {
    case ORT_OP_ATTR_INT:
      proto.set_i(single_value<std::int64_t>(attribute));
      return proto.set_type(pb::AttributeProto::INT);
    case ORT_OP_ATTR_FLOAT:
      proto.set_f(single_value<float>(attribute));
      return proto.set_type(pb::AttributeProto::FLOAT);
    case ORT_OP_ATTR_STRING:
      proto.set_s(single_value<std::string>(attribute));
      return proto.set_type(pb::AttributeProto::STRING);
    case ORT_OP_ATTR_INTS:
      for (const std::int64_t value : listed_values<std::int64_t>(attribute)) proto.add_ints(value);
      return proto.set_type(pb::AttributeProto::INTS);
    case ORT_OP_ATTR_FLOATS:
      for (const float value : listed_values<float>(attribute)) proto.add_floats(value);
      return proto.set_type(pb::AttributeProto::FLOATS);
    case ORT_OP_ATTR_STRINGS:
      for (const std::string& value : listed_values<std::string>(attribute))
        proto.add_strings(value);
      return proto.set_type(pb::AttributeProto::STRINGS);
    case ORT_OP_ATTR_TENSOR: {
      Ort::Value tensor;
      Ort::ThrowOnError(attribute.GetTensorAttributeAsOrtValue(tensor));
      write_tensor(tensor.GetConst(), *proto.mutable_t());
      return proto.set_type(pb::AttributeProto::TENSOR);
    }
    default:
      throw Error(ErrorCode::kUnsupported, "attribute '" + proto.name() + "' cannot be read");
  }
}

void write_node(const Ort::ConstNode& node, pb::NodeProto& proto);

void write_body(const Ort::ConstGraph& body, pb::GraphProto& proto) {
  proto.set_name(body.GetName());
  for (const Ort::ConstValueInfo& input : body.GetInputs()) {
    pb::ValueInfoProto& info = *proto.add_input();
    info.set_name(input.GetName());
    const Ort::ConstTensorTypeAndShapeInfo type = tensor_type_of(input);
    if (type == nullptr) continue;
    auto& declared = *info.mutable_type()->mutable_tensor_type();
    declared.set_elem_type(type.GetElementType());
    // The rank says whether a Loop's body gets the number of the pass as a scalar or a vector.
    for (std::size_t axis = 0; axis < type.GetDimensionsCount(); ++axis)
      declared.mutable_shape()->add_dim();
  }
  for (const Ort::ConstValueInfo& constant : body.GetInitializers()) {
    if (!constant.IsFromOuterScope()) write_initializer(constant, proto);
  }
  for (const Ort::ConstNode& node : body.GetNodes()) write_node(node, *proto.add_node());
  for (const Ort::ConstValueInfo& output : body.GetOutputs())
    proto.add_output()->set_name(output.GetName());
}

void write_node(const Ort::ConstNode& node, pb::NodeProto& proto) {
  proto.set_name(node.GetName());
  proto.set_domain(node.GetDomain());
  proto.set_op_type(node.GetOperatorType());
  for (const Ort::ConstValueInfo& input : node.GetInputs()) proto.add_input(name_or_blank(input));
  for (const Ort::ConstValueInfo& output : node.GetOutputs())
    proto.add_output(name_or_blank(output));
  for (const Ort::ConstOpAttr& attribute : node.GetAttributes()) {
    if (attribute.GetType() != ORT_OP_ATTR_GRAPH)
      write_attribute(attribute, *proto.add_attribute());
  }
  for (const auto& [name, body] : node.GetSubgraphs()) {
    pb::AttributeProto& attribute = *proto.add_attribute();
    attribute.set_name(name);
    attribute.set_type(pb::AttributeProto::GRAPH);
    write_body(body, *attribute.mutable_g());
  }
}

// No shape is declared. ONNX Runtime checks the model's inputs itself, and the shapes that it
// infers for other values may come from stale notes in the file.
void write_boundary(const Ort::ConstValueInfo& value, pb::ValueInfoProto& proto) {
  proto.set_name(value.GetName());
  const Ort::ConstTensorTypeAndShapeInfo type = tensor_type_of(value);
  if (type == nullptr || !dtype_from(type.GetElementType()))
    throw Error(ErrorCode::kUnsupported, "'" + proto.name() + "' is not a tensor of numbers");
  proto.mutable_type()->mutable_tensor_type()->set_elem_type(type.GetElementType());
}

pb::GraphProto graph_of(const Nodes& nodes) {
  std::set<std::size_t> members;
  for (const Ort::ConstNode& node : nodes) members.insert(node.GetId());
  const auto is_outside = [&](const Ort::ValueInfoConsumerProducerInfo& consumer) {
    return !members.contains(consumer.node.GetId());
  };
  pb::GraphProto proto;
  proto.set_name("part");
  std::set<std::string> defined;
  for (const Ort::ConstNode& node : nodes) {
    for (const Ort::ConstValueInfo& input : values_read_by(node)) {
      if (!defined.insert(input.GetName()).second) continue;
      if (input.IsConstantInitializer()) {
        write_initializer(input, proto);
      } else {
        write_boundary(input, *proto.add_input());
      }
    }
    write_node(node, *proto.add_node());
    for (const Ort::ConstValueInfo& output : values_written_by(node)) {
      defined.insert(output.GetName());
      if (output.IsGraphOutput() || std::ranges::any_of(output.GetConsumers(), is_outside))
        write_boundary(output, *proto.add_output());
    }
  }
  return proto;
}

std::vector<Ort::ConstValueInfo> without_absent(std::vector<Ort::ConstValueInfo> values) {
  std::erase_if(values, [](const Ort::ConstValueInfo& value) { return value == nullptr; });
  return values;
}

}  // namespace

std::vector<Ort::ConstValueInfo> values_read_by(const Ort::ConstNode& node) {
  std::vector<Ort::ConstValueInfo> values = node.GetInputs();
  for (const Ort::ConstValueInfo& captured : node.GetImplicitInputs()) values.push_back(captured);
  return without_absent(std::move(values));
}

std::vector<Ort::ConstValueInfo> values_written_by(const Ort::ConstNode& node) {
  return without_absent(node.GetOutputs());
}

Ort::ConstTensorTypeAndShapeInfo tensor_type_of(const Ort::ConstValueInfo& value) {
  const Ort::ConstTypeInfo type = value.TypeInfo();
  if (type == nullptr || type.GetONNXType() != ONNX_TYPE_TENSOR)
    return Ort::ConstTensorTypeAndShapeInfo{nullptr};
  return type.GetTensorTypeAndShapeInfo();
}

Part load_part(const Ort::ConstGraph& graph, const Nodes& nodes) {
  pb::ModelProto proto;
  // Before version 4, every initializer would have to be listed as an input too.
  proto.set_ir_version(std::max<std::int64_t>(graph.GetOnnxIRVersion(), 4));
  for (const Ort::OperatorSet& operators : graph.GetOperatorSets()) {
    pb::OperatorSetIdProto& entry = *proto.add_opset_import();
    entry.set_domain(operators.domain);
    entry.set_version(operators.version);
  }
  *proto.mutable_graph() = graph_of(nodes);
  const std::string file = proto.SerializeAsString();
  const Model model = Model::load(std::as_bytes(std::span(file)));
  return {model, Session(model)};
}

}  // namespace rondel::provider
