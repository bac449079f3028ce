#include "onnx/infer_types.h"

#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>

#include "ir/element_codes.h"
#include "onnx/ops/op_table.h"

namespace rondel::onnx {
namespace {

using MaybeType = std::optional<ElementType>;
using Types = std::vector<MaybeType>;

// An output that is not of its node's first input's type. It has that of `input` if the node has
// that one, and otherwise `dtype`.
struct TypeRule {
  std::string_view names;  // With a space on each side of each.
  DType dtype;
  int input = -1;
  std::size_t output = 0;
};

constexpr TypeRule kTypeRules[] = {
    {" Equal Greater GreaterOrEqual IsInf IsNaN Less LessOrEqual OptionalHasElement ",
     DType::kBool},
    {" ArgMax ArgMin NonZero SequenceLength Shape Size ", DType::kInt64},
    {" ConvInteger MatMulInteger Multinomial ", DType::kInt32},
    {" BlackmanWindow ConstantOfShape HammingWindow HannWindow MelWeightMatrix RandomNormal "
     "RandomUniform SequenceEmpty ai.onnx.ml.FeatureVectorizer ai.onnx.ml.Normalizer "
     "ai.onnx.ml.OneHotEncoder ai.onnx.ml.Scaler ",
     DType::kFloat32},
    {" CastLike DequantizeLinear SequenceInsert Where com.microsoft.DequantizeLinear ",
     DType::kFloat32, 1},
    {" OneHot com.microsoft.EmbedLayerNormalization com.microsoft.MatMulIntegerToFloat ",
     DType::kFloat32, 2},
    {" DynamicQuantizeLinear QuantizeLinear com.microsoft.QuantizeLinear ", DType::kUint8, 2},
    {" QLinearConv QLinearMatMul ", DType::kUint8, 7},
    {" com.microsoft.QLinearConcat ", DType::kUint8, 1},
    {" com.microsoft.QGemm ", DType::kFloat32, 8},
    {" MaxPool TopK ", DType::kInt64, -1, 1},
    {" Dropout ", DType::kBool, -1, 1},
    {" DynamicQuantizeLinear LayerNormalization ", DType::kFloat32, -1, 1},
    {" LayerNormalization ", DType::kFloat32, -1, 2},
    {" DynamicQuantizeLinear ", DType::kUint8, -1, 2},
};

bool is_listed(std::string_view names, const std::string& name) {
  return names.find(" " + name + " ") != std::string_view::npos;
}

DType dtype_of_attribute(const ir::Attribute& attribute) {
  return std::visit(
      []<class T>(const T& value) {
        if constexpr (std::is_same_v<T, Tensor>) return value.dtype();
        if (std::is_same_v<T, float> || std::is_same_v<T, std::vector<float>>)
          return DType::kFloat32;
        return std::is_same_v<T, Index> || std::is_same_v<T, Shape> ? DType::kInt64
                                                                    : DType::kString;
      },
      attribute);
}

// The type of the first output, where an attribute names it or holds its values.
std::optional<DType> dtype_in_attributes(const ir::OperatorCall& call) {
  for (const auto& [name, attribute] : call.attributes) {
    if (name.starts_with("value") || name == "sparse_value") return dtype_of_attribute(attribute);
    const Index* code = std::get_if<Index>(&attribute);
    if (code != nullptr && *code != 0 && is_listed(" dtype output_datatype output_dtype to ", name))
      return ir::dtype_from_onnx(*code);
  }
  return std::nullopt;
}

MaybeType type_at(std::span<const MaybeType> types, Index place) {
  return place >= 0 && place < std::ssize(types) ? types[place] : std::nullopt;
}

MaybeType type_of_output(const ir::OperatorCall& call, const Types& inputs, std::size_t output) {
  if (ops::find_operator(call.name) == nullptr) return std::nullopt;
  MaybeType type = type_at(inputs, 0);
  for (const TypeRule& rule : kTypeRules) {
    if (rule.output == output && is_listed(rule.names, call.name))
      type = type_at(inputs, rule.input).value_or(ElementType{rule.dtype});
  }
  if (type && is_listed(" ai.onnx.ml.CategoryMapper ai.onnx.ml.LabelEncoder ", call.name))
    type->dtype = type->dtype == DType::kString ? DType::kInt64 : DType::kString;
  if (const auto named = dtype_in_attributes(call); named && output == 0) type = {*named};
  if (type && !is_listed(" Identity Optional OptionalGetElement ", call.name)) {
    type->is_sequence =
        is_listed(" SequenceConstruct SequenceEmpty SequenceErase SequenceInsert SplitToSequence ",
                  call.name);
  }
  return type;
}

Types infer_graph(const ir::Graph& graph, const Types& arguments);

// The outputs of an If, a Loop or a Scan.
Types infer_subgraph(const ir::OperatorCall& call, const ir::Subgraph& body, const Types& inputs) {
  Types arguments(inputs.begin(), inputs.begin() + call.own_inputs);
  const bool is_loop = call.name == "Loop";
  if (is_loop && arguments.size() >= 2) {
    arguments[0] = {DType::kInt64};
    arguments[1] = {DType::kBool};
  }
  if (call.name == "Scan" && call.opset < 9 && !arguments.empty())
    arguments.erase(arguments.begin());
  arguments.resize(body.graph->inputs.size() - body.captures.size());
  for (const int position : body.captures) arguments.push_back(inputs[position]);
  Types outputs = infer_graph(*body.graph, arguments);
  if (is_loop && !outputs.empty()) outputs.erase(outputs.begin());
  return outputs;
}

Types infer_graph(const ir::Graph& graph, const Types& arguments) {
  Types types(graph.values.size());
  for (std::size_t i = 0; i < types.size(); ++i) {
    if (const auto& tensor = graph.values[i].constant) types[i] = {tensor->dtype()};
  }
  for (std::size_t i = 0; i < arguments.size(); ++i) types[graph.inputs[i]] = arguments[i];
  const auto types_of = [&](const ir::Values& values) {
    Types found;
    for (const ir::ValueId value : values) found.push_back(type_at(types, value));
    return found;
  };
  for (const ir::Node& node : graph.nodes) {
    const auto& call = *node.as<ir::OperatorCall>();
    const Types inputs = types_of(node.inputs);
    std::optional<Types> inner;
    for (const auto& entry : call.attributes) {
      if (const auto* body = std::get_if<ir::Subgraph>(&entry.second); body != nullptr && !inner)
        inner = infer_subgraph(call, *body, inputs);
    }
    for (Index i = 0; i < std::ssize(node.outputs); ++i) {
      if (node.outputs[i] != ir::kAbsent)
        types[node.outputs[i]] = inner ? type_at(*inner, i) : type_of_output(call, inputs, i);
    }
  }
  return types_of(graph.outputs);
}

}  // namespace

std::vector<std::optional<ElementType>> infer_output_types(const ir::Model& model) {
  Types inputs;
  for (const TensorInfo& input : model.inputs) {
    const bool is_sequence = input.dtype == DType::kSequence;
    inputs.emplace_back(ElementType{is_sequence ? input.item_dtype : input.dtype, is_sequence});
  }
  return infer_graph(model.graph, inputs);
}

}  // namespace rondel::onnx
