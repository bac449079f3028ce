#include "model_bindings.h"

#include <fmt/core.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "arrays.h"
#include "rondel/builder.h"
#include "rondel/error.h"

namespace rondel::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;
using Extent = std::optional<std::variant<std::int64_t, std::string>>;

// It owns its elements. Python's own floats become float32.
Tensor copy_tensor(nb::handle value) {
  nb::dict one;
  one["value"] = nb::module_::import_("rondel._arrays").attr("as_constant")(value);
  const Feeds feeds(one, {});
  return feeds.tensors().begin()->second.clone();
}

DType dtype_named(nb::handle name) {
  nb::object dtype;
  try {
    dtype = nb::module_::import_("numpy").attr("dtype")(name);
  } catch (const nb::python_error&) {
    throw Error(ErrorCode::kInvalidArgument,
                fmt::format("expected a NumPy type, got {}", nb::repr(name).c_str()));
  }
  const auto kind = nb::cast<std::string>(dtype.attr("kind"));
  if (kind.find_first_of("OSU") == 0) return DType::kString;
  return dtype_from_kind(kind[0], nb::cast<std::size_t>(dtype.attr("itemsize")));
}

AttributeValue attribute_from(nb::handle value) {
  if (nb::hasattr(value, "ndim") && nb::cast<int>(value.attr("ndim")) > 0)
    return copy_tensor(value);
  if (nb::isinstance<nb::bool_>(value)) return std::int64_t{nb::cast<bool>(value)};
  if (nb::hasattr(value, "tolist")) return attribute_from(value.attr("tolist")());
  std::variant<std::int64_t, double, std::string, std::vector<std::int64_t>, std::vector<float>,
               std::vector<std::string>>
      plain;
  if (!nb::try_cast(value, plain)) {
    throw Error(ErrorCode::kInvalidArgument,
                fmt::format("expected an attribute that is a number, a string, a list of one of "
                            "those or an array, got {}",
                            nb::inst_name(value).c_str()));
  }
  return std::visit(
      []<class T>(const T& v) -> AttributeValue {
        if constexpr (std::is_same_v<T, double>) {
          return static_cast<float>(v);
        } else {
          return v;
        }
      },
      plain);
}

// Tensors are copied, so that changing an array cannot change a model.
template <class T>
nb::object to_python(const T& value) {
  if constexpr (std::is_same_v<T, Tensor>) {
    return to_array(value.clone());
  } else if constexpr (std::is_same_v<T, AttributeValue>) {
    return std::visit([](const auto& held) { return to_python(held); }, value);
  } else {
    return nb::cast(value);
  }
}

template <class Map>
nb::dict to_dict(const Map& map) {
  nb::dict dict;
  for (const auto& [name, value] : map) dict[nb::cast(name)] = to_python(value);
  return dict;
}

nb::object add_op(NetBuilder& builder, const std::string& type, const nb::args& inputs,
                  std::optional<int> outputs, const std::string& name,
                  const std::optional<Annotation>& annotation, const nb::kwargs& attributes) {
  NodeOptions options{{}, name, annotation.value_or(Annotation{})};
  for (const auto item : attributes)
    options.attributes[nb::cast<std::string>(item.first)] = attribute_from(item.second);
  std::vector<Value> values;
  for (const nb::handle input : inputs) {
    if (input.is_none() || nb::isinstance<Value>(input)) {
      values.push_back(input.is_none() ? Value{} : nb::cast<Value>(input));
    } else if (nb::isinstance<State>(input)) {
      throw Error(ErrorCode::kInvalidArgument, "expected a value, got a state: link() it first");
    } else {
      values.push_back(builder.constant(copy_tensor(input)));
    }
  }
  const std::vector<Value> results =
      builder.op_with_outputs(type, values, outputs.value_or(1), options);
  return outputs ? nb::cast(results) : nb::cast(results[0]);
}

Value add_input(GraphBuilder& builder, const std::string& name,
                const std::optional<std::vector<Extent>>& shape, nb::handle dtype) {
  TensorInfo info{name, dtype_named(dtype)};
  if (shape) info.shape.emplace();
  for (const Extent& extent : shape.value_or(std::vector<Extent>{})) {
    Dimension& dimension = info.shape->emplace_back();
    if (extent && extent->index() == 0) dimension.extent = std::get<0>(*extent);
    if (extent && extent->index() == 1) dimension.symbol = std::get<1>(*extent);
  }
  return builder.input(info);
}

void bind_limits(nb::module_& m) {
  constexpr Limits kUsual;
  nb::class_<Limits>(m, "Limits", "What a model may ask for. One that asks for more is refused.")
      .def(
          "__init__",
          [](Limits* self, std::int64_t nesting, std::int64_t nodes, std::int64_t rank,
             std::int64_t tensor_bytes, std::int64_t memory_bytes, std::int64_t loop_passes) {
            new (self) Limits{nesting, nodes, rank, tensor_bytes, memory_bytes, loop_passes};
          },
          nb::kw_only(), "max_nesting"_a = kUsual.max_nesting, "max_nodes"_a = kUsual.max_nodes,
          "max_rank"_a = kUsual.max_rank, "max_tensor_bytes"_a = kUsual.max_tensor_bytes,
          "max_memory_bytes"_a = kUsual.max_memory_bytes,
          "max_loop_passes"_a = kUsual.max_loop_passes)
      .def_ro("max_nesting", &Limits::max_nesting,
              "The deepest nesting of subgraphs, and of calls of functions.")
      .def_ro("max_nodes", &Limits::max_nodes,
              "The most nodes in the model with its functions expanded, and in one plan.")
      .def_ro("max_rank", &Limits::max_rank, "The most axes of a tensor.")
      .def_ro("max_tensor_bytes", &Limits::max_tensor_bytes, "The size of the largest tensor.")
      .def_ro(
          "max_memory_bytes", &Limits::max_memory_bytes,
          "The most memory for the weights, and for one run. 0 stands for all of the machine's.")
      .def_ro("max_loop_passes", &Limits::max_loop_passes,
              "The most passes of a Loop, counting the loops inside it.");
}

void bind_operator_table(nb::module_& m) {
  nb::class_<OperatorInfo>(m, "OperatorInfo", "A row of the table of built-in operators.")
      .def_ro("name", &OperatorInfo::name, "ONNX's name for the operator.")
      .def_prop_ro(
          "attributes",
          [](const OperatorInfo& row) { return nb::cast(row.attributes).attr("split")(); },
          "The attributes of its newest form.")
      .def_ro("lacks", &OperatorInfo::lacks, "The forms of it that are refused, if any.");
  m.def("operator_table", operator_table, "The built-in operators, sorted by name.");
}

// A file's text need not be UTF-8, and a stray byte should not hide the rest.
nb::object lenient_text(const std::string& text) {
  return nb::bytes(text.data(), text.size()).attr("decode")("utf-8", "replace");
}

void bind_metadata(nb::module_& m) {
  nb::class_<ModelMetadata> metadata(m, "ModelMetadata", "What an ONNX file says about itself.");
  const auto add_text = [&](const char* name, std::string ModelMetadata::*field, const char* doc) {
    metadata.def_prop_ro(
        name, [field](const ModelMetadata& own) { return lenient_text(own.*field); }, doc);
  };
  add_text("producer_name", &ModelMetadata::producer_name, "The program that wrote the file.");
  add_text("producer_version", &ModelMetadata::producer_version, "The version of that program.");
  add_text("domain", &ModelMetadata::domain, "The model's namespace, such as 'com.example'.");
  add_text("description", &ModelMetadata::description, "The model's doc_string.");
  add_text("graph_name", &ModelMetadata::graph_name, "The name of the outermost graph.");
  add_text("graph_description", &ModelMetadata::graph_description, "That graph's doc_string.");
  metadata.def_ro("version", &ModelMetadata::version, "The file's model_version.")
      .def_prop_ro(
          "properties",
          [](const ModelMetadata& own) {
            nb::dict properties;
            for (const auto& [key, value] : own.properties)
              properties[lenient_text(key)] = lenient_text(value);
            return properties;
          },
          "The file's metadata_props, as a dict.");
}

void bind_annotation(nb::module_& m) {
  nb::class_<Annotation>(m, "Annotation", "Where a node runs, and how its work is divided.")
      .def(
          "__init__",
          [](Annotation* self, const std::string& device, std::string_view scheme, int count,
             const std::string& key, const std::string& length, std::optional<int> axis,
             const std::vector<std::string>& components, const std::string& precision,
             const std::string& recurrent_precision) {
            new (self) Annotation{
                device,    scheme_from_name(scheme), count, key, length, axis, components,
                precision, recurrent_precision};
          },
          nb::kw_only(), "device"_a = "", "scheme"_a = "none", "count"_a = 0, "key"_a = "",
          "length"_a = "", "axis"_a = nb::none(), "components"_a = std::vector<std::string>{},
          "precision"_a = "", "recurrent_precision"_a = "")
      .def_ro("device", &Annotation::device,
              "'cpu', 'cuda:N' or a back end's name. '' leaves it to the session.")
      .def_prop_ro(
          "scheme", [](const Annotation& a) { return name_of(a.scheme); },
          "How the node's work is divided into tasks.")
      .def_ro("count", &Annotation::count,
              "The number of tasks, from 1 to 64, or 0 for one a thread.")
      .def_ro("key", &Annotation::key,
              "The integer tensor whose values send rows to tasks, under 'shard'.")
      .def_ro("length", &Annotation::length,
              "The integer tensor with each row's length, under 'split_by_length'.")
      .def_ro("axis", &Annotation::axis, "The axis of a product's first input that is divided.")
      .def_ro("components", &Annotation::components,
              "A path, such as ['encoder', 'layer0'], by which pictures cluster nodes.")
      .def_ro("precision", &Annotation::precision,
              "How the node's weights are stored. '' leaves it to the session.")
      .def_ro("recurrent_precision", &Annotation::recurrent_precision,
              "The same for a recurrent layer's hidden-to-hidden matrix.");

  nb::class_<SubgraphInfo>(m, "SubgraphInfo", "A node's body or branch.")
      .def_ro("attribute", &SubgraphInfo::attribute, "Such as 'body' or 'then_branch'.")
      .def_ro("nodes", &SubgraphInfo::nodes, "Its nodes, with producers first.")
      .def_prop_ro(
          "constants", [](const SubgraphInfo& graph) { return to_dict(graph.constants); },
          "Its constants, by name.");

  nb::class_<NodeInfo>(m, "NodeInfo", "A node as it was imported or built.")
      .def_ro("name", &NodeInfo::name,
              "Its name or, if the file gives none, that of its first output.")
      .def_ro("type", &NodeInfo::type, "Such as 'LSTM', or with a domain 'com.example.Cell'.")
      .def_ro("opset", &NodeInfo::opset, "The version of ONNX's operators that it follows.")
      .def_prop_ro(
          "attributes", [](const NodeInfo& node) { return to_dict(node.attributes); },
          "Its attributes by name, without the subgraphs.")
      .def_ro("inputs", &NodeInfo::inputs,
              "The tensors that it reads, with '' for one that is left out.")
      .def_ro("outputs", &NodeInfo::outputs, "The tensors that it writes.")
      .def_ro("annotation", &NodeInfo::annotation, "Where it runs, and how its work is divided.")
      .def_ro("subgraphs", &NodeInfo::subgraphs, "Its bodies or branches.");
}

void bind_builders(nb::module_& m) {
  const nb::class_<Value> value(m, "Value", "A tensor in a graph or a step net.");
  const nb::class_<State> state(m, "State", "A step net's state.");
  nb::class_<NetBuilder>(m, "NetBuilder", "What a whole graph and a step net have in common.")
      .def(
          "constant",
          [](NetBuilder& b, nb::handle array) { return b.constant(copy_tensor(array)); }, "value"_a,
          "Adds a copy of an array as a constant.")
      .def("op", add_op, "type"_a, "inputs"_a, "outputs"_a = nb::none(), "name"_a = "",
           "annotation"_a = nb::none(), "attributes"_a,
           "Adds an ONNX operator. An input is a Value, an array, or None. With `outputs`, returns "
           "a list of that many.")
      .def(
          "step_net",
          [](NetBuilder& b, bool backward, int limit, const std::string& name) {
            return b.step_net({backward, limit, name});
          },
          nb::kw_only(), "backward"_a = false, "max_steps_in_flight"_a = 0, "name"_a = "",
          "Starts a step net, which is a graph that runs once for each timestep.");

  nb::class_<StepNetBuilder, NetBuilder>(m, "StepNetBuilder",
                                         "Its operators run once for each timestep.")
      .def("sequence", &StepNetBuilder::sequence, "outer"_a,
           "At timestep t, row t of a tensor from outside.")
      .def("link", nb::overload_cast<State, int, std::optional<int>>(&StepNetBuilder::link),
           "source"_a, "offset"_a = 0, "window"_a = nb::none(),
           "At the p-th step, row p + offset of a state, or a window of rows from there. Without a "
           "history, offset 0 is the previous value.")
      .def(
          "link", nb::overload_cast<Value, int, std::optional<int>>(&StepNetBuilder::link),
          "source"_a, "offset"_a = 0, "window"_a = nb::none(),
          "At timestep t, row t + offset of a tensor from outside, or a window of rows from there.")
      .def("state", &StepNetBuilder::state, "initial"_a, "history"_a = nb::none(),
           "A state that starts from one row or, with a history, from that many rows.")
      .def("update", &StepNetBuilder::update, "state"_a, "row"_a,
           "Gives the state its row for this step.")
      .def("timestep", &StepNetBuilder::timestep, "The number of the timestep, as an int64 scalar.")
      .def("collect", &StepNetBuilder::collect, "inner"_a,
           "For use outside: the value at every step, stacked by timestep.")
      .def("final_value", &StepNetBuilder::final_value, "state"_a,
           "For use outside: the state after the last step.");

  nb::class_<GraphBuilder, NetBuilder>(m, "GraphBuilder", "Builds a Model by hand.")
      .def(nb::init<>())
      .def("input", add_input, "name"_a, "shape"_a = nb::none(), "dtype"_a = "float32",
           "Declares an input. A name or None in `shape` is a free dimension.")
      .def(
          "output",
          [](GraphBuilder& b, const std::string& name, Value v, nb::handle dtype) {
            b.output(name, v, dtype_named(dtype));
          },
          "name"_a, "value"_a, "dtype"_a = "float32", "Declares a value to be an output.")
      .def("build", &GraphBuilder::build,
           "The Model. Raises Error for a cycle, or a state that is never updated.");
}

}  // namespace

Model model_from(nb::handle source, const std::optional<Limits>& limits) {
  if (nb::isinstance<Model>(source)) return nb::cast<Model>(source);
  if (PyObject_CheckBuffer(source.ptr()) != 0) {
    const nb::bytes bytes(source);
    const std::span view(static_cast<const std::byte*>(bytes.data()), bytes.size());
    const nb::gil_scoped_release released;
    return Model::load(view, limits.value_or(Limits{}));
  }
  std::filesystem::path path;
  if (!nb::try_cast(source, path)) {
    throw Error(ErrorCode::kInvalidArgument, fmt::format("expected a model's path or bytes, got {}",
                                                         nb::inst_name(source).c_str()));
  }
  const nb::gil_scoped_release released;
  return Model::load(path, limits.value_or(Limits{}));
}

void bind_model(nb::module_& m) {
  bind_limits(m);
  bind_operator_table(m);
  bind_metadata(m);
  bind_annotation(m);
  nb::class_<Model>(m, "Model", "A graph that is not yet a Session.")
      .def_static("load", model_from, "path_or_bytes"_a.none(), "limits"_a = nb::none(),
                  "Reads an ONNX file or its bytes, even if it has operators that rondel lacks.")
      .def("get_inputs", &Model::get_inputs, "The inputs that must be fed.")
      .def("get_outputs", &Model::get_outputs,
           "The outputs, in the order in which a run gives them.")
      .def("get_defaulted_inputs", &Model::get_defaulted_inputs,
           "The inputs that may be left out, since the model has a value for them.")
      .def("metadata", &Model::metadata, nb::rv_policy::copy, "What the file says about itself.")
      .def("nodes", &Model::nodes, "The nodes of the outermost graph, with producers first.")
      .def(
          "constants", [](const Model& model) { return to_dict(model.constants()); },
          "Copies of the outermost graph's constants, by name.")
      .def("missing_operators", &Model::missing_operators,
           "The operators, at any depth, that rondel lacks.")
      .def("likely_states", &Model::likely_states,
           "Each input that seems to be a state, with the output that feeds it.")
      .def("annotate", &Model::annotate, "node"_a, "annotation"_a,
           "Replaces the annotation of the node with that name.")
      .def("to_dot", &Model::to_dot, "The outermost graph, for Graphviz.");
  m.def("compose", compose, "first"_a, "second"_a, "connections"_a, "prefix"_a = "",
        "One model from two. `connections` maps inputs of `second` to outputs of `first`.");
  bind_builders(m);
}

}  // namespace rondel::python
