#include "compile/flat_net.h"

#include <optional>
#include <utility>

#include "primitives/movement.h"

namespace rondel::runtime {
namespace {

using ir::Flow;
using ir::ValueId;
using Kind = Buffer::Kind;

class Flattener {
 public:
  Flattener(const ir::StepNet& net, const Binding* binding)
      : net_(net), binding_(binding), body_(net.body), places_(body_.values.size()) {}

  FlatNet run(const CompileNode& compile) && {
    for (int port = 0; port < std::ssize(body_.inputs); ++port) add_input(port);
    for (const ir::Node& node : body_.nodes) add_node(node, compile);
    // States first: one that is also a sequence must be computed in its ring, and copied from
    // there.
    auto link = flat_.links.begin();
    for (int port = 0; port < std::ssize(body_.outputs); ++port) {
      if (net_.output_flows[port] != Flow::kState) continue;
      link->output = port;
      Buffer& ring = flat_.buffers[link->buffer];
      if (const Index row = bytes_of(body_.outputs[port]); row > 0) {
        ring.history = static_cast<int>(std::exchange(ring.row_bytes, row) / row);
        ring.value = body_.outputs[port];
      }
      deliver(body_.outputs[port], (link++)->buffer);
    }
    for (int port = 0; port < std::ssize(body_.outputs); ++port) {
      const Flow flow = net_.output_flows[port];
      const ValueId value = body_.outputs[port];
      if (flow != Flow::kState) deliver(value, add_buffer(Kind::kOutput, value, port, flow));
    }
    for (FlatOp& op : flat_.ops) {
      for (Place& place : op.inputs) place.buffer = moved_to_[place.buffer];
      for (Place& place : op.outputs) place.buffer = moved_to_[place.buffer];
    }
    return std::move(flat_);
  }

 private:
  [[nodiscard]] Index bytes_of(ValueId value) const {
    return binding_ != nullptr ? bound_bytes(body_.values[value], *binding_)
                               : body_.type(value).bytes();
  }

  int add_buffer(const Buffer& buffer) {
    flat_.buffers.push_back(buffer);
    return moved_to_.emplace_back(static_cast<int>(moved_to_.size()));
  }

  int add_buffer(Kind kind, ValueId value, int port = 0, Flow flow = Flow::kInvariant) {
    return add_buffer(
        {.kind = kind, .row_bytes = bytes_of(value), .port = port, .flow = flow, .value = value});
  }

  Place place_of(ValueId value) {
    std::optional<Place>& place = places_[value];
    if (!place) {
      place = {
          add_buffer({.kind = Kind::kConstant, .constant = body_.constant(value)->bytes().data()})};
    }
    return *place;
  }

  void add_input(int port) {
    const ValueId value = body_.inputs[port];
    const Flow flow = net_.input_flows[port];
    const bool is_state = flow == Flow::kState;
    const int buffer = add_buffer(is_state ? Kind::kState : Kind::kInput, value, port, flow);
    places_[value] = {buffer, 0, is_state};
    if (is_state) flat_.links.push_back({buffer, port});
  }

  void add_node(const ir::Node& node, const CompileNode& compile) {
    const auto* primitive = node.as<ops::Primitive>();
    if (const auto offset =
            primitive != nullptr ? primitive->view_offset({body_, node}) : std::nullopt) {
      Place view = place_of(node.inputs[0]);
      view.offset_bytes += *offset * body_.type(node.inputs[0]).element_bytes();
      places_[node.outputs[0]] = view;
      return;
    }
    FlatOp op = compile(body_, node);
    std::uint32_t packed = op.kernel.packed_inputs;
    for (const ValueId input : node.inputs) {
      op.inputs.push_back((packed & 1) != 0 ? Place{add_buffer({Kind::kConstant})}
                                            : place_of(input));
      packed >>= 1;
    }
    for (const ValueId output : node.outputs) {
      places_[output] = op.outputs.emplace_back(Place{add_buffer(Kind::kTemporary, output)});
    }
    flat_.ops.push_back(std::move(op));
  }

  // Gets `value` into `destination`: by having it computed there if it can be, or else by a copy.
  void deliver(ValueId value, int destination) {
    const Place from = place_of(value);
    const Buffer& source = flat_.buffers[moved_to_[from.buffer]];
    if (source.kind == Kind::kTemporary && source.row_bytes == bytes_of(value)) {
      moved_to_[from.buffer] = destination;
    } else {
      flat_.ops.push_back(
          {"a copy of an output", ops::copy_kernel(bytes_of(value)), {from}, {{destination}}});
      flat_.ops.back().symbols = body_.symbols(value);
      flat_.ops.back().copied = value;
    }
  }

  const ir::StepNet& net_;
  const Binding* binding_;
  const ir::Graph& body_;
  std::vector<std::optional<Place>> places_;
  std::vector<int> moved_to_;  // For each buffer, itself or the one that took its place.
  FlatNet flat_;
};

}  // namespace

sched::NetSpec FlatNet::spec() const {
  // A link writes no data after the first step, so it gets a buffer of its own to stand for the
  // view that it binds. Every row is written once, so no buffer needs to be declared shared.
  sched::NetSpec net{std::vector(buffers.size() + links.size(), sched::Storage::kPerStep), {}};
  std::vector<int> view_of(buffers.size());
  const auto history_of = [&](int buffer) {
    return sched::Access{buffer, -buffers[buffer].history, buffers[buffer].history};
  };
  for (const StateLink& link : links) {
    const int view = view_of[link.buffer] = static_cast<int>(buffers.size() + net.operators.size());
    net.operators.push_back({.name = "a link",
                             .reads = {history_of(link.buffer)},
                             .writes = {{view}},
                             .is_link = true});
  }
  for (const FlatOp& op : ops) {
    sched::OperatorSpec& spec = net.operators.emplace_back();
    spec.name = op.label;
    spec.reads_timestep = op.kernel.reads_timestep;
    spec.is_sequential = op.kernel.is_sequential;
    spec.is_async = static_cast<bool>(op.kernel.start);
    for (const Place& input : op.inputs) {
      spec.reads.push_back(input.previous_step ? history_of(input.buffer)
                                               : sched::Access{input.buffer});
      if (input.previous_step) spec.reads.push_back({view_of[input.buffer]});
    }
    for (const Place& output : op.outputs) spec.writes.push_back({output.buffer});
  }
  return net;
}

Index bound_bytes(const ir::Value& value, const Binding& binding) {
  if (value.dims.empty()) return value.type.bytes();
  Index bytes = value.type.element_bytes();
  for (const Dim& extent : value.dims) {
    if (__builtin_mul_overflow(bytes, binding(extent), &bytes) || bytes > kMaxTensorBytes)
      return kMaxTensorBytes + 1;
  }
  return bytes;
}

FlatNet flatten(const ir::StepNet& net, const CompileNode& compile, const Binding* binding) {
  return Flattener(net, binding).run(compile);
}

}  // namespace rondel::runtime
