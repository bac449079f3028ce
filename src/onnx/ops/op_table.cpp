#include "onnx/ops/op_table.h"

#include <map>

#include "base/fork.h"
#include "onnx/ops/sequence_ports.h"
#include "onnx/ops/tensor/random_operators.h"
#include "primitives/cast.h"

namespace rondel::ops {
namespace {

const std::map<std::string_view, const OpDef*>& table() {
  static const auto rows = [] {
    std::map<std::string_view, const OpDef*> by_name;
    for (const std::span<const OpDef> family : {activation_operators(),
                                                arithmetic_operators(),
                                                cast_operators(),
                                                control_operators(),
                                                convolution_operators(),
                                                einsum_operators(),
                                                generator_operators(),
                                                indexing_operators(),
                                                layout_operators(),
                                                matmul_operators(),
                                                normalisation_operators(),
                                                pad_operators(),
                                                pooling_operators(),
                                                recurrent_operators(),
                                                reduction_operators(),
                                                shape_operators(),
                                                cumulative_operators(),
                                                loop_operators(),
                                                qlinear_operators(),
                                                quantised_product_operators(),
                                                level_conversion_operators(),
                                                block_weight_operators(),
                                                ranking_operators(),
                                                resize_operators(),
                                                selection_operators(),
                                                sequence_operators(),
                                                signal_operators(),
                                                feature_operators(),
                                                fused_operators(),
                                                grid_sample_operators(),
                                                lookup_operators(),
                                                random_operators(),
                                                transformer_operators()}) {
      for (const OpDef& row : family) by_name.emplace(row.name, &row);
    }
    return by_name;
  }();
  return rows;
}

const InitialiseBeforeFork kTableBeforeFork([] { (void)table(); });

void check_attribute_names(const ir::OperatorCall& call, const OpDef& row) {
  const std::string known = fmt::format(" {} ", row.attributes);
  for (const auto& entry : call.attributes) {
    if (known.find(fmt::format(" {} ", entry.first)) == std::string::npos &&
        entry.first != kDrawAttribute) {
      fail(ErrorCode::kInvalidModel, "expected attributes among [{}], got {}", row.attributes,
           quote(entry.first));
    }
  }
}

// A string is a pointer, so it may be moved, compared and looked up, and nothing else.
void check_strings(const Builder& b, const OpDef& row, const Values& inputs) {
  constexpr std::string_view kTakeStrings =
      " Cast CastLike Compress Concat Equal Expand Flatten Gather GatherElements GatherND Reshape "
      "ReverseSequence SequenceConstruct Shape Size Slice Split SplitToSequence Squeeze Tile "
      "Transpose Unsqueeze Where ai.onnx.ml.ArrayFeatureExtractor ai.onnx.ml.CategoryMapper "
      "ai.onnx.ml.LabelEncoder ai.onnx.ml.OneHotEncoder ";
  for (int i = 0; i < std::ssize(inputs) && !row.takes_sequences; ++i) {
    if (inputs[i] != kAbsent && b.dtype(inputs[i]) == DType::kString &&
        kTakeStrings.find(fmt::format(" {} ", row.name)) == std::string_view::npos) {
      fail(ErrorCode::kUnsupported, "expected numbers for input {}, got strings", i);
    }
  }
}

Values lower_call(Builder& b, const ir::Node& node, Values inputs) {
  const auto& call = *node.as<ir::OperatorCall>();
  const auto* own = dynamic_cast<const Lowering*>(call.lowering.get());
  const OpDef* row = own != nullptr ? nullptr : find_operator(call.name);
  if (own == nullptr && row == nullptr) fail(ErrorCode::kUnsupported, "rondel lacks this operator");
  if (row != nullptr && call.own_inputs > row->max_inputs) {
    fail(ErrorCode::kInvalidModel, "expected at most {} inputs, got {}", row->max_inputs,
         call.own_inputs);
  }
  if (row != nullptr && call.is_hand_built) check_attribute_names(call, *row);
  if (row != nullptr) check_strings(b, *row, inputs);
  check_nodes(b.target().limits, ++b.spent().nodes);
  for (int i = 0; i < std::ssize(inputs) && (row == nullptr || !row->takes_sequences); ++i) {
    if (b.sequence_of(inputs[i]) != nullptr)
      fail(ErrorCode::kInvalidModel, "expected a tensor for input {}, got a sequence", i);
  }
  b.origin = {node.label, node.annotation, call.has_selector ? inputs.back() : kAbsent};
  if (b.lengths() != nullptr) b.lengths()->asker = node.label;
  OpContext site(b, call, std::move(inputs), static_cast<int>(node.outputs.size()));
  Values results = own != nullptr ? own->lower(site) : row->lower(site);
  for (std::size_t i = results.size(); i < node.outputs.size(); ++i) {
    if (node.outputs[i] != kAbsent) {
      fail(ErrorCode::kUnsupported, "expected at most {} outputs, got {}", results.size(), i + 1);
    }
  }
  results.resize(node.outputs.size(), kAbsent);
  for (ValueId& result : results) result = widened(b, result);
  return results;
}

}  // namespace

const OpDef* find_operator(std::string_view name) {
  const auto found = table().find(name);
  return found == table().end() ? nullptr : found->second;
}

std::vector<std::string_view> operator_names() {
  std::vector<std::string_view> names;
  for (const auto& row : table()) names.push_back(row.first);
  return names;
}

std::set<std::string> missing_operators(const ir::Graph& graph) {
  std::set<std::string> missing;
  for (const ir::Node& node : graph.nodes) {
    const auto& call = *node.as<ir::OperatorCall>();
    if (!call.lowering && find_operator(call.name) == nullptr) missing.insert(call.name);
    for (const auto& entry : call.attributes) {
      if (const auto* subgraph = std::get_if<ir::Subgraph>(&entry.second))
        missing.merge(missing_operators(*subgraph->graph));
    }
  }
  return missing;
}

bool is_recurrent_layer(std::string_view name) {
  return std::ranges::count(recurrent_operators(), name, &OpDef::name) > 0;
}

Values lower_node(Builder& b, const ir::Node& node, Values inputs) {
  try {
    return lower_call(b, node, std::move(inputs));
  } catch (const std::exception&) {
    throw current_error(node.label);
  }
}

Values lower_graph(Builder& b, const ir::Graph& source, const Values& arguments) {
  if (arguments.size() != source.inputs.size()) {
    fail(ErrorCode::kInvalidModel, "expected a subgraph with {} inputs, got one with {}",
         arguments.size(), source.inputs.size());
  }
  Values lowered(source.values.size(), kAbsent);
  for (std::size_t i = 0; i < arguments.size(); ++i) lowered[source.inputs[i]] = arguments[i];
  const auto look_up = [&](Values values) {
    for (ValueId& value : values) {
      if (value == kAbsent) continue;
      if (lowered[value] == kAbsent) lowered[value] = b.constant(*source.constant(value));
      value = lowered[value] = widened(b, lowered[value]);
    }
    return values;
  };
  const Builder::Origin outer = b.origin;
  for (const ir::Node& node : source.nodes) {
    const Values results = lower_node(b, node, look_up(node.inputs));
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (node.outputs[i] != kAbsent) lowered[node.outputs[i]] = results[i];
    }
  }
  b.origin = outer;
  if (b.lengths() != nullptr) b.lengths()->asker = outer.label;
  return look_up(source.outputs);
}

Values lower_model(Builder& b, const ir::Model& model, const Values& arguments) {
  for (const ValueId argument : arguments) b.check(b.symbolic_type(argument).present());
  b.origin.label = "a conversion of an input or output";
  Values unpacked = arguments;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (model.inputs[i].dtype == DType::kSequence)
      unpacked[i] = unpack_sequence(b, arguments[i], model.inputs[i]);
  }
  Values results = lower_graph(b, model.graph, unpacked);
  for (std::size_t i = 0; i < results.size(); ++i) {
    const TensorInfo& declared = model.outputs[i];
    if (declared.dtype == DType::kSequence) results[i] = pack_sequence(b, results[i], declared);
    if (b.sequence_of(results[i]) != nullptr)
      fail(ErrorCode::kInvalidModel, "output {}: expected a tensor, got a sequence",
           quote(declared.name));
    if (declared.dtype == DType::kFloat16 && b.dtype(results[i]) == DType::kFloat32)
      results[i] = cast(b, results[i], DType::kFloat16);
  }
  return results;
}

}  // namespace rondel::ops
