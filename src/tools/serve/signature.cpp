#include "tools/serve/signature.h"

#include <algorithm>
#include <utility>

#include "tools/serve/job.h"

namespace rondel::serve {
namespace {

template <class Item>
const Item* item_named(const std::vector<Item>& items, std::string_view name) noexcept {
  const auto found = std::ranges::find(items, name, &Item::name);
  return found == items.end() ? nullptr : &*found;
}

template <class Port>
const Port* port_named(const google::protobuf::RepeatedPtrField<Port>& ports,
                       std::string_view name) {
  for (const Port& port : ports) {
    if (port.name() == name) return &port;
  }
  return nullptr;
}

Shape declared_shape(const TensorInfo& info) {
  Shape shape;
  for (const Dimension& dimension : info.shape.value_or(std::vector<Dimension>(1)))
    shape.push_back(dimension.extent.value_or(-1));
  return shape;
}

bool shapes_agree(const Shape& one, const Shape& other) {
  return std::ranges::equal(
      one, other, [](std::int64_t a, std::int64_t b) { return a == b || a == -1 || b == -1; });
}

// The free extents of `to` take the values that those of `from` have in the tensor, in their order.
Tensor reshaped(const Tensor& tensor, const Shape& from, Shape to) {
  auto free = to.begin();
  for (std::size_t axis = 0; axis < from.size(); ++axis) {
    if (from[axis] == -1) *(free = std::find(free, to.end(), -1)) = tensor.shape()[axis];
  }
  return tensor.view(std::move(to));
}

Shape with_free_extents_as_one(Shape shape) {
  std::ranges::replace(shape, -1, 1);
  return shape;
}

TensorDescription configured_description(const triton::Port& port, bool has_batch_axis) {
  const auto shape_from = [&](const auto& dims) {
    Shape shape(has_batch_axis ? 1 : 0, -1);
    shape.insert(shape.end(), dims.begin(), dims.end());
    return shape;
  };
  TensorDescription tensor{.name = port.name(),
                           .dtype = dtype_from(port.data_type()),
                           .shape = shape_from(port.dims()),
                           .is_configured = true,
                           .is_optional = port.optional()};
  if (!port.has_reshape()) return tensor;
  const Shape& own = tensor.reshape.emplace(shape_from(port.reshape().shape()));
  if (std::ranges::count(own, -1) != std::ranges::count(tensor.shape, -1) ||
      byte_size(DType::kUint8, with_free_extents_as_one(own)) !=
          byte_size(DType::kUint8, with_free_extents_as_one(tensor.shape))) {
    refuse_config("{}: reshape cannot make {} of {}", cite(port.name()), to_string(own),
                  to_string(tensor.shape));
  }
  return tensor;
}

// A port without dims or a data_type takes the model's, as Triton's automatic completion does.
TensorDescription description_of(const TensorInfo& info, const triton::Port* listed,
                                 bool has_batch_axis) {
  if (info.dtype == DType::kSequence) {
    throw Error(
        ErrorCode::kUnsupported,
        fmt::format("{} is a list of tensors, which the protocol cannot carry", cite(info.name)));
  }
  if (listed == nullptr || listed->dims().empty())
    return {info.name, info.dtype, declared_shape(info)};
  triton::Port port = *listed;
  if (port.data_type() == triton::TYPE_INVALID) port.set_data_type(config_type_of(info.dtype));
  TensorDescription tensor = configured_description(port, has_batch_axis);
  const Shape own = tensor.reshape.value_or(tensor.shape);
  const bool is_scalar =
      info.shape && info.shape->empty() && shapes_agree(own, Shape(own.size(), 1));
  if (tensor.dtype != info.dtype ||
      (info.shape && !is_scalar && !shapes_agree(own, declared_shape(info)))) {
    refuse_config("{} is {} {}{}, but the model has {}", cite(info.name), name_of(tensor.dtype),
                  to_string(own), has_batch_axis ? " with the axis of max_batch_size" : "",
                  describe_type(info));
  }
  if (is_scalar) tensor.reshape = Shape{};
  return tensor;
}

template <class T, class Values>
std::vector<Tensor> control_values(const Values& values, const Shape& shape) {
  std::vector<Tensor> tensors;
  for (const T value : values)
    tensors.emplace_back(dtype_of<T>(), shape).template mutable_values<T>()[0] = value;
  return tensors;
}

}  // namespace

bool is_configured_input(const ModelConfig& config, std::string_view name) {
  return port_named(config.fields.input(), name) != nullptr ||
         port_named(config.fields.sequence_batching().control_input(), name) != nullptr;
}

Signature::Signature(const Session& session, const ModelConfig& config, const StatePairs& states,
                     const TimeAxes& time_axes)
    : max_batch_size_(config.fields.max_batch_size()), time_axes_(time_axes) {
  const triton::Config& fields = config.fields;
  const bool has_batch_axis = max_batch_size_ > 0;
  for (const triton::ControlInput& control : fields.sequence_batching().control_input())
    add_control(control, session);

  for (const TensorInfo& info : session.get_inputs()) {
    if (states.contains(info.name) || item_named(controls_, info.name) != nullptr) continue;
    TensorDescription& input = inputs_.emplace_back(
        description_of(info, port_named(fields.input(), info.name), has_batch_axis));
    // Triton has no scalars, and its tools can only send one that is shown as [1].
    if (input.shape.empty()) input = {info.name, info.dtype, {1}, Shape{}};
  }
  for (const triton::Port& port : fields.input()) {
    if (item_named(session.get_inputs(), port.name()) != nullptr) continue;
    // The session does not list an input that has a default.
    if (!port.optional() && !session.weights().contains(port.name()))
      refuse_config("the model has no input {}", cite(port.name()));
    inputs_.push_back(configured_description(port, has_batch_axis));
  }

  for (const triton::Port& port : fields.output()) {
    const TensorInfo* info = item_named(session.get_outputs(), port.name());
    if (info == nullptr) refuse_config("the model has no output {}", cite(port.name()));
    outputs_.push_back(description_of(*info, &port, has_batch_axis));
  }
  outputs_with_states_ = outputs_;
  if (!fields.output().empty()) return;
  for (const TensorInfo& info : session.get_outputs()) {
    outputs_with_states_.push_back(description_of(info, nullptr, has_batch_axis));
    if (std::ranges::count(states, info.name, &StatePairs::value_type::second) == 0)
      outputs_.push_back(outputs_with_states_.back());
  }
}

void Signature::add_control(const triton::ControlInput& input, const Session& session) {
  const TensorInfo* info = item_named(session.get_inputs(), input.name());
  if (info == nullptr)
    refuse_config("control_input: the model has no input {}", cite(input.name()));
  if (input.control_size() != 1 || !triton::Control::Kind_IsValid(input.control(0).kind()))
    refuse_config("control_input {}: expected one control", cite(input.name()));
  const triton::Control& given = input.control(0);
  const std::size_t rank = info->shape ? info->shape->size() : max_batch_size_ > 0 ? 2 : 1;
  Control control{info->name, given.kind(), info->dtype, Shape(rank, 1)};
  bool fits = shapes_agree(control.shape, declared_shape(*info)) || !info->shape;
  if (given.kind() == triton::Control::CONTROL_SEQUENCE_CORRID) {
    fits &= dtype_from(given.data_type()) == info->dtype && kind_of(info->dtype) != 'f' &&
            info->dtype != DType::kBool;
  } else {
    control.false_and_true =
        !given.fp32_false_true().empty()
            ? control_values<float>(given.fp32_false_true(), control.shape)
        : !given.bool_false_true().empty()
            ? control_values<bool>(given.bool_false_true(), control.shape)
            : control_values<std::int32_t>(given.int32_false_true(), control.shape);
    fits &= control.false_and_true.size() == 2 && control.false_and_true[0].dtype() == info->dtype;
  }
  if (!fits) {
    refuse_config(
        "control_input {}: expected two values, or for an id an integer or string data_type, that "
        "fit one element of the model's {}",
        cite(input.name()), describe_type(*info));
  }
  controls_.push_back(std::move(control));
}

Tensor Signature::value_of(const Control& control, const protocol::InferRequest& request) {
  switch (control.kind) {
    case triton::Control::CONTROL_SEQUENCE_START:
      return control.false_and_true[request.starts ? 1 : 0];
    case triton::Control::CONTROL_SEQUENCE_END:
      return control.false_and_true[request.ends ? 1 : 0];
    case triton::Control::CONTROL_SEQUENCE_READY:
      return control.false_and_true[1];  // A batch here has no empty slots.
    default:
      return protocol::tensor_from_text(control.name, control.dtype, control.shape,
                                        request.sequence);
  }
}

const TensorDescription* Signature::input_named(std::string_view name) const noexcept {
  return item_named(inputs_, name);
}

void Signature::add_raw_input(protocol::InferRequest& request, std::string_view bytes,
                              const std::optional<Shape>& given_shape) const {
  const auto is_lacking = [&](const TensorDescription& input) {
    return !input.is_optional && !request.inputs.contains(input.name);
  };
  if (const auto count = std::ranges::count_if(inputs_, is_lacking); count != 1)
    throw Refusal(Status::kBadRequest, "bare bytes can fill one input, but {} are lacking", count);
  const TensorDescription& input = *std::ranges::find_if(inputs_, is_lacking);
  Shape shape = given_shape.value_or(input.shape);
  if (!given_shape) {
    if (max_batch_size_ > 0 && !shape.empty() && shape[0] == -1) shape[0] = 1;
    // Where the time axis is known, the bytes are one signal.
    if (const auto time = time_axes_.find(input.name); time != time_axes_.end() && !input.reshape) {
      shape = with_free_extents_as_one(std::move(shape));
      shape.at(time->second) = -1;
    }
  }
  protocol::add_tensor(request.inputs, input.name,
                       protocol::tensor_from_bare_bytes(input.name, input.dtype, shape, bytes));
}

void Signature::choose_outputs(protocol::InferRequest& request, bool with_states) const {
  const std::vector<TensorDescription>& offered = with_states ? outputs_with_states_ : outputs_;
  std::vector<protocol::WantedOutput>& wanted = request.outputs;
  for (const protocol::WantedOutput& output : wanted) {
    if (item_named(offered, output.name) == nullptr) {
      std::string names;
      for (const TensorDescription& other : offered)
        names += (names.empty() ? "" : ", ") + cite(other.name);
      throw Refusal(Status::kBadRequest, "expected an output of {}, got {}", names,
                    cite(output.name));
    }
    if (item_named(wanted, output.name) != &output)
      throw Refusal(Status::kBadRequest, "the output {} is asked for twice", cite(output.name));
  }
  if (!wanted.empty()) return;
  for (const TensorDescription& output : offered)
    wanted.push_back({output.name, request.binary_by_default});
}

std::int64_t Signature::rows_of(const protocol::InferRequest& request) const {
  if (max_batch_size_ == 0) return 1;
  const std::int64_t limit = request.sequence.empty() ? max_batch_size_ : 1;
  std::optional<std::int64_t> rows;
  for (const auto& [name, tensor] : request.inputs) {
    const TensorDescription* input = input_named(name);
    if (input == nullptr || input->is_scalar()) continue;
    const std::int64_t own = tensor.shape().empty() ? 0 : tensor.shape()[0];
    if (own < 1 || own > limit || own != rows.value_or(own)) {
      throw Refusal(Status::kBadRequest,
                    "input {}: expected a batch of 1 to {} rows ({}), the same in each input, got "
                    "the shape {}",
                    cite(name), limit,
                    request.sequence.empty() ? "max_batch_size" : "in a sequence",
                    to_string(tensor.shape()));
    }
    rows = own;
  }
  return rows.value_or(1);
}

NamedTensors Signature::take_feeds(protocol::InferRequest& request) const {
  NamedTensors feeds = std::move(request.inputs);
  for (const TensorDescription& input : inputs_) {
    const auto fed = input.is_configured || input.reshape ? feeds.find(input.name) : feeds.end();
    if (fed == feeds.end()) continue;
    Tensor& tensor = fed->second;
    if (input.is_scalar() ? type_of(tensor).elements() != 1
                          : !shapes_agree(input.shape, tensor.shape())) {
      throw Refusal(Status::kBadRequest, "input {}: expected the shape {}, got {}",
                    cite(input.name), to_string(input.shape), to_string(tensor.shape()));
    }
    if (input.reshape)
      tensor = input.is_scalar() ? tensor.view({}) : reshaped(tensor, input.shape, *input.reshape);
  }
  for (const Control& control : controls_)
    feeds.insert_or_assign(control.name, value_of(control, request));
  return feeds;
}

void Signature::reshape_outputs(NamedTensors& outputs) const {
  for (const TensorDescription& output : outputs_) {
    if (!output.reshape) continue;
    Tensor& tensor = outputs.at(output.name);
    if (!shapes_agree(*output.reshape, tensor.shape())) {
      throw Refusal(Status::kInternal, "output {}: its reshape expects {}, but the model gave {}",
                    cite(output.name), to_string(*output.reshape), to_string(tensor.shape()));
    }
    tensor = output.is_scalar() ? tensor.view(with_free_extents_as_one(output.shape))
                                : reshaped(tensor, *output.reshape, output.shape);
  }
}

}  // namespace rondel::serve
