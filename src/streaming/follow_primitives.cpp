#include "streaming/follow_primitives.h"

#include <algorithm>
#include <map>
#include <utility>

#include "primitives/movement.h"

namespace rondel::runtime {
namespace {

class PrimitiveFollower {
 public:
  explicit PrimitiveFollower(const TracedNode& traced)
      : traced_(traced), graph_(traced.op.b.graph()) {
    for (std::size_t i = 0; i < traced.node.inputs.size(); ++i) {
      const TimeRole role = traced.role(i);
      if (role.kind == TimeRole::Kind::kTimed || role.kind == TimeRole::Kind::kLength)
        roles_[traced.values[traced.node.inputs[i]].lowered] = role;
    }
  }

  FollowedNode run() && {
    for (const ir::Node& node : traced_.primitives) follow(node);
    for (const ir::ValueId output : traced_.outputs) followed_.outputs.push_back(role_of(output));
    return std::move(followed_);
  }

 private:
  [[nodiscard]] TimeRole role_of(ir::ValueId value) const {
    if (const auto found = roles_.find(value); found != roles_.end()) return found->second;
    if ((graph_.symbols(value) & traced_.time) == 0) return {};
    // Lowering may look behind the node's inputs, as it does to skip a round trip through floats.
    const auto earlier = std::ranges::find(traced_.values, value, &TracedValue::lowered);
    return earlier == traced_.values.end() ? TimeRole{} : earlier->role;
  }
  [[nodiscard]] bool has_kind(ir::ValueId value, TimeRole::Kind kind) const {
    return role_of(value).kind == kind;
  }

  void follow(const ir::Node& node) {
    const auto lead = std::ranges::find_if(
        node.inputs, [&](ir::ValueId v) { return has_kind(v, TimeRole::Kind::kTimed); });
    const bool reads_length = std::ranges::any_of(
        node.inputs, [&](ir::ValueId v) { return has_kind(v, TimeRole::Kind::kLength); });
    const ops::Signature signature(graph_, node);
    if (lead == node.inputs.end()) {
      if (!reads_length && (signature.symbols() & traced_.time) == 0) return;
      // A fixed value that is only repeated along time is the same in every chunk.
      const bool is_uniform = !reads_length && node.as<ops::Expand>() != nullptr;
      for (const ir::ValueId output : node.outputs)
        roles_[output] = is_uniform ? TimeRole{TimeRole::Kind::kTimed, traced_.time_axis(output), 0}
                                    : TimeRole{TimeRole::Kind::kLength};
      return;
    }
    const auto* primitive = node.as<ops::Primitive>();
    if (primitive == nullptr || node.outputs.size() != 1) traced_.refuse_mixing();
    if (reads_length) traced_.refuse_length();
    TimeRole to = role_of(*lead);
    const Index from_axis = std::exchange(to.axis, traced_.time_axis(node.outputs[0]));
    if (node.as<ops::Reshape>() != nullptr) {
      to.sequences = sequences_after_reshape(signature, from_axis, to);
    } else {
      const ir::AxisUse use =
          primitive->along(signature, static_cast<int>(lead - node.inputs.begin()), from_axis);
      if (use.kind == ir::AxisUse::Kind::kMixed || use.output != to.axis) traced_.refuse_mixing();
      if ((primitive->parameters().symbols() & traced_.time) != 0) traced_.refuse_length();
      if (use.kind == ir::AxisUse::Kind::kWindowed && std::exchange(followed_.window, use.window))
        traced_.refuse_mixing();
      for (std::size_t i = 0; i < node.inputs.size(); ++i) {
        const TimeRole own = role_of(node.inputs[i]);
        if (own.kind != TimeRole::Kind::kTimed) continue;
        if (own.axis != use.inputs[i]) traced_.refuse_mixing();
        to.sequences = merged_sequences(traced_, to.sequences, own.sequences);
      }
    }
    roles_[node.outputs[0]] = to;
  }

  // Axes in front of time may join it as further sequences, or leave it again.
  [[nodiscard]] Dim sequences_after_reshape(const ops::Signature& node, Index from_axis,
                                            const TimeRole& to) const {
    const auto quotient = [&](const Dim& a, const Dim& b) {
      if (b.present() <= 0 || !(a / b * b).is(a)) traced_.refuse_mixing();
      return a / b;
    };
    const Dim sequences = quotient(product(node.in_dims(0), 0, from_axis) * to.sequences,
                                   product(node.out_dims(), 0, to.axis));
    if (!sequences.is(0)) (void)quotient(node.out_dims()[to.axis], sequences);
    return sequences;
  }

  const TracedNode& traced_;
  const ir::Graph& graph_;
  std::map<ir::ValueId, TimeRole> roles_;
  FollowedNode followed_;
};

}  // namespace

FollowedNode follow_primitives(const TracedNode& traced) { return PrimitiveFollower(traced).run(); }

Dim merged_sequences(const TracedNode& traced, const Dim& a, const Dim& b) {
  if (!a.is(0) && !b.is(0) && !a.is(b)) traced.refuse_mixing();
  return a.is(0) ? b : a;
}

}  // namespace rondel::runtime
