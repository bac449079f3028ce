#include "streaming/time_rules.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "model/linked_net.h"
#include "model/nodes.h"
#include "streaming/follow_primitives.h"
#include "streaming/length_uses.h"

namespace rondel::runtime {
namespace {

using ir::kAbsent;
using RoleKind = TimeRole::Kind;

// Operators that keep something along time have a rule each. Any other is judged by its primitives.
class NodeJudge {
 public:
  explicit NodeJudge(const TracedNode& traced)
      : traced_(traced),
        node_(traced.node),
        op_(traced.op),
        verdict_{std::vector<TimeRole>(node_.outputs.size())} {
    for (std::size_t i = 0; i < node_.inputs.size(); ++i) in_.push_back(traced.role(i));
  }

  TimeVerdict run() && {
    const TimeRole* timed = first(RoleKind::kTimed);
    const TimeRole* latest = first(RoleKind::kLatest);
    if (traced_.is({"Shape", "Size"})) return judge_length_arithmetic(traced_);
    if (latest != nullptr) {
      if (timed != nullptr) refuse_looking_ahead(*latest->origin);
      allow_lengths_in({});
      for_each_output([&](int /*output*/, TimeRole& role) { role = *latest; });
    } else if (timed != nullptr) {
      time_ = *timed;
      follow_time();
    } else if (first(RoleKind::kLength) != nullptr) {
      return judge_length_arithmetic(traced_);
    } else {
      const bool is_from_state = std::ranges::any_of(in_, &TimeRole::is_from_state);
      for_each_output([&](int /*output*/, TimeRole& role) { role.is_from_state = is_from_state; });
    }
    return std::move(verdict_);
  }

 private:
  [[nodiscard]] const TimeRole* first(RoleKind kind) const {
    const auto found = std::ranges::find(in_, kind, &TimeRole::kind);
    return found == in_.end() ? nullptr : &*found;
  }
  [[nodiscard]] bool is_timed(std::size_t input) const {
    return traced_.role(input).kind == RoleKind::kTimed;
  }
  [[nodiscard]] Index count_timed() const {
    return std::ranges::count(in_, RoleKind::kTimed, &TimeRole::kind);
  }
  [[nodiscard]] Dim length() const { return op_.dims(0)[time_.axis]; }

  void expect_only_timed(int input) const {
    if (!is_timed(input) || count_timed() != 1) traced_.refuse_mixing();
  }

  void expect_one_sequence() const {
    if (!time_.sequences.is(0) && !time_.sequences.is(1))
      traced_.refuse("runs along an axis in which several sequences are merged");
  }

  void allow_lengths_in(std::initializer_list<std::size_t> inputs) const {
    for (std::size_t i = 0; i < in_.size(); ++i) {
      if (in_[i].kind == RoleKind::kLength && std::ranges::count(inputs, i) == 0)
        traced_.refuse_length();
    }
  }

  [[noreturn]] void refuse_backwards() const {
    traced_.refuse("runs backwards, so it looks ahead in time", true);
  }

  template <class Visitor>
  void for_each_output(const Visitor& visit) {
    for (int i = 0; i < std::ssize(node_.outputs); ++i) {
      if (node_.outputs[i] != kAbsent) visit(i, verdict_.outputs[i]);
    }
  }

  void follow_time() {
    for (const TimeRole& role : in_) {
      if (role.kind != RoleKind::kTimed) continue;
      if (role.unsettled != time_.unsettled)
        refuse_looking_ahead(*(role.unsettled > time_.unsettled ? role : time_).origin);
      time_.sequences = merged_sequences(traced_, time_.sequences, role.sequences);
    }
    if (traced_.is({"Slice"}) && follow_slice()) return;
    if (traced_.is({"Gather"}) && follow_last_item()) return;
    // A branch could hold any question about the length.
    traced_.is({"If"}) ? check_guards(traced_, 2) : check_guards_for_long_sequences(traced_);
    if (traced_.is({"RNN", "GRU", "LSTM"})) return follow_layer();
    traced_.is({"Reshape", "Expand"}) ? allow_lengths_in({1}) : allow_lengths_in({});
    const auto* own = dynamic_cast<const ops::Lowering*>(op_.call().lowering.get());
    if (const auto* net = own != nullptr ? own->lower.target<model::LinkedNet>() : nullptr)
      return follow_linked_net(*net);
    if (traced_.is({"Scan"}) && op_.opset() >= 9) return follow_scan();
    if (traced_.is({"Pad"}) && follow_pad()) return;
    if (traced_.is({"Concat"}) &&
        ops::normal_axis(op_.required<Index>("axis"), op_.rank(0)) == time_.axis)
      return follow_concat();
    follow_any_other();
  }

  // The outputs from `first_output` on run along time as the inputs do.
  void pass_on(int first_output = 0) {
    for_each_output([&](int output, TimeRole& role) {
      if (output < first_output) return;
      role = time_;
      role.axis = traced_.time_axis(traced_.outputs[output]);
    });
  }

  void carry(StreamingRule rule, Index more_unsettled = 0) {
    expect_one_sequence();
    time_.sequences = 1;
    if (time_.unsettled == 0) time_.origin = &node_;
    time_.unsettled += more_unsettled;
    verdict_.rule = std::move(rule);
  }

  // The outputs in `finals` hold what is there at the end of the sequence.
  void mark_latest(Range finals) {
    if (time_.unsettled > 0) refuse_looking_ahead(*time_.origin);
    expect_one_sequence();
    for_each_output([&](int output, TimeRole& role) {
      if (output >= finals.begin && output < finals.end)
        role = {.kind = RoleKind::kLatest, .origin = &node_};
    });
  }

  void carry_states(std::vector<std::string> names, int first_input, int first_output,
                    int unused = -1) {
    verdict_.is_recurrent = verdict_.is_exposed = true;
    for (std::size_t i = 0; i < names.size(); ++i)
      verdict_.is_exposed &= traced_.role(first_input + i).is_from_state;
    time_.is_from_state = false;
    carry(carry_recurrence(std::move(names), first_input, first_output, unused));
  }

  void follow_layer() {
    const auto steps_axis = op_.get<Index>("layout", 0);
    if (!is_timed(0) || is_timed(1) || is_timed(2) || is_timed(3) || is_timed(7))
      traced_.refuse_mixing();
    if (time_.axis == 1 - steps_axis) {  // Each time is a row of its batch.
      allow_lengths_in({});
      return pass_on();
    }
    expect_only_timed(0);
    allow_lengths_in({4});
    if (op_.get<std::string>("direction", "forward") != "forward") refuse_backwards();
    const bool takes_length = traced_.role(4).kind == RoleKind::kLength;
    if (takes_length && !op_.b.fill_of(op_.input(4)).value_or(0).is(length()))
      traced_.refuse_length();
    if (op_.has(4) && !takes_length && op_.b.is_known(op_.input(4)))
      traced_.refuse("has constant sequence_lens");
    carry_states(
        traced_.is({"LSTM"}) ? std::vector<std::string>{"h", "c"} : std::vector<std::string>{"h"},
        5, 1, takes_length ? 4 : -1);
    if (!node_.outputs.empty()) verdict_.outputs[0] = time_;
    mark_latest({1, 3});
  }

  // Its inputs are the states, then sequences with time on these axes.
  void follow_loop(int states, const Shape& axes, bool is_backward) {
    if (count_timed() != std::ssize(axes)) traced_.refuse_mixing();
    for (int i = 0; i < std::ssize(axes); ++i) {
      if (!is_timed(states + i) ||
          in_[states + i].axis != ops::normal_axis(axes[i], op_.rank(states + i)))
        traced_.refuse_mixing();
    }
    if (is_backward) refuse_backwards();
    std::vector<std::string> names;
    while (std::ssize(names) < states) names.push_back(fmt::format("state{}", names.size()));
    carry_states(std::move(names), 0, 0);
    pass_on(states);
    mark_latest({0, states});
  }

  void follow_scan() {
    bool is_backward = false;
    for (const char* name : {"scan_input_directions", "scan_output_directions"})
      is_backward |= std::ranges::count(op_.get<Shape>(name, {}), 1) > 0;
    const auto sequences = op_.required<Index>("num_scan_inputs");
    follow_loop(op_.input_count() - static_cast<int>(sequences),
                op_.get<Shape>("scan_input_axes", Shape(sequences, 0)), is_backward);
  }

  void follow_linked_net(const model::LinkedNet& net) {
    for (const model::SequenceLink& link : net.sequences) {
      if (link.offset != 0 || link.window.value_or(1) != 1) refuse_looking_ahead(node_);
    }
    const ir::Graph& body = *op_.required<ir::Subgraph>("body").graph;
    if (used_values(body)[body.inputs[op_.input_count()]])
      traced_.refuse_length();  // Its timestep.
    follow_loop(static_cast<int>(net.histories.size()), Shape(net.sequences.size(), 0),
                net.options.backward);
  }

  // The place of the time axis in a list of axes, or that list's size.
  [[nodiscard]] std::size_t place_of_time(const Shape& axes) const {
    return std::ranges::find(axes, time_.axis,
                             [&](Index axis) { return ops::normal_axis(axis, op_.rank(0)); }) -
           axes.begin();
  }

  // These three return false if the node leaves the time axis alone.
  bool follow_pad() {
    expect_only_timed(0);
    const Shape pads = op_.opset() < 11 ? op_.required<Shape>("pads") : op_.known_integers(1);
    const std::size_t front = op_.has(3) ? place_of_time(op_.known_integers(3)) : time_.axis;
    const std::size_t back = front + pads.size() / 2;
    if (back == pads.size() || (pads[front] == 0 && pads[back] == 0)) return false;
    const auto mode = op_.get<std::string>("mode", "constant");
    if (pads[front] < 0 || (pads[front] > 0 && mode != "constant" && mode != "edge"))
      refuse_looking_ahead(node_);
    // A crop at the back takes the unsettled items first.
    const Index settled = std::clamp<Index>(-pads[back], 0, time_.unsettled);
    carry(carry_pad(
              {time_.axis, {front, back}, pads[front], std::max<Index>(0, -pads[back] - settled)}),
          std::max<Index>(0, pads[back]) - settled);
    pass_on();
    return true;
  }

  bool follow_last_item() {
    if (!is_timed(0) || op_.axis(0) != time_.axis) return false;
    const std::optional<Dims> index = op_.b.elements_of(op_.input(1));
    if (!index || index->size() != 1 || !((*index)[0].is(-1) || (*index)[0].is(length() - 1)))
      return false;
    mark_latest({0, 1});
    verdict_.rule = gather_last();
    return true;
  }

  // It must take every item between a fixed start and a fixed distance from the end.
  bool follow_slice() {
    expect_only_timed(0);
    allow_lengths_in({1, 2});
    if (std::ranges::count(traced_.guards, Guard::kPinned, &Guard::kind) > 0)
      check_guards_for_long_sequences(traced_);
    const Dims starts = op_.opset() < 10 ? Dims(op_.required<Shape>("starts")) : op_.known_dims(1);
    const Dims ends = op_.opset() < 10 ? Dims(op_.required<Shape>("ends")) : op_.known_dims(2);
    const std::optional<Shape> axes = op_.list("axes", 3);
    const std::size_t entry = axes ? place_of_time(*axes) : time_.axis;
    for (std::size_t i = 0; i < starts.size(); ++i) {
      if (i != entry && (traced_.follows_time(starts[i]) || traced_.follows_time(ends[i])))
        traced_.refuse_length();
    }
    if (entry >= starts.size()) return false;
    if (op_.has(4) && op_.known_integers(4)[entry] != 1) traced_.refuse_mixing();
    const auto from_front = [&](const Dim& at) { return at.present() < 0 ? at + length() : at; };
    const bool is_open = ends[entry].is_constant() &&
                         ends[entry].present() >= std::numeric_limits<std::int32_t>::max();
    const Dim beyond = is_open ? 0 : length() - from_front(ends[entry]);
    const Dim skipped = from_front(starts[entry]);
    if (!beyond.is_constant()) traced_.refuse_length();
    const Index dropped = std::max<Index>(0, beyond.present());
    if (dropped == 0 && skipped.is(length() - 1)) {
      mark_latest({0, 1});
      verdict_.rule = slice_last(entry);
      return true;
    }
    if (!skipped.is_constant() || skipped.present() < 0) traced_.refuse_mixing();
    const Index settled = std::min(dropped, time_.unsettled);
    StreamingRule rule = carry_slice(time_.axis, entry, skipped.present(), dropped - settled);
    verdict_.is_exposed = time_.is_from_state;
    if (dropped == 0 && skipped.is(0)) {
      verdict_.rule = std::move(rule);
    } else {
      carry(std::move(rule), -settled);
    }
    pass_on();
    return true;
  }

  void follow_concat() {
    const int signal = static_cast<int>(first(RoleKind::kTimed) - in_.data());
    expect_only_timed(signal);
    Index after = 0;
    for (int i = signal + 1; i < op_.input_count(); ++i) after += op_.dims(i)[time_.axis].pin();
    time_.is_from_state = verdict_.is_exposed = signal > 0 && in_[0].is_from_state;
    time_.cached = time_.is_from_state ? op_.dims(0)[time_.axis].present() : 0;
    carry(carry_concat(signal), after);
    pass_on();
  }

  void follow_window(const ir::WindowForm& window) {
    expect_only_timed(0);
    const Index output_axis = verdict_.outputs[0].axis;
    const Dim output = op_.b.dims(traced_.outputs[0])[output_axis];
    if (window.span() == 1 && window.stride == 1 && window.pad_front == 0 && output.is(length()))
      return;
    if (op_.get<std::string>("auto_pad", "NOTSET").starts_with("SAME") || op_.flag("ceil_mode"))
      refuse_looking_ahead(node_);
    if (traced_.is({"If"}) || node_.outputs.size() > 1) traced_.refuse_mixing();
    if (window.stride * window.spacing > 1 && time_.unsettled > 0)
      refuse_looking_ahead(*time_.origin);
    verdict_.is_exposed = time_.is_from_state && (window.is_transposed || window.pad_front == 0);
    time_.cached =
        window.is_transposed ? 0 : floor_div(time_.cached - window.span(), window.stride) + 1;
    time_.is_from_state &= time_.cached > 0;
    time_.stride = time_.stride * window.stride / std::gcd(time_.stride, window.spacing);
    if (window.is_transposed) {
      const Dim overhang = output - length() * window.spacing;
      if (window.pad_front != window.span() - 1 || !overhang.is_constant() ||
          overhang.present() < 0)
        refuse_looking_ahead(node_);
      carry(carry_transposed_window(time_.axis, window.span(), window.spacing), overhang.present());
    } else {
      if (window.stride > 1 && window.pad_back > 0) refuse_looking_ahead(node_);
      if (window.pad_front > 0 &&
          (!window.pads_with_zeros || kind_of(op_.b.dtype(op_.input(0))) != 'f'))
        traced_.refuse("pads along time, which a stream can do only with a Pad", true);
      carry(carry_window({time_.axis, window.span(), window.stride, window.pad_front}, output_axis),
            window.pad_back);
    }
    pass_on();
  }

  void follow_any_other() {
    FollowedNode followed = follow_primitives(traced_);
    verdict_.outputs = std::move(followed.outputs);
    if (followed.window) return follow_window(*followed.window);
    const Dim own_length = op_.b.dims(
        traced_.values[node_.inputs[first(RoleKind::kTimed) - in_.data()]].lowered)[time_.axis];
    for_each_output([&](int output, TimeRole& role) {
      if (role.unsettled > 0 && !op_.b.dims(traced_.outputs[output])[role.axis].is(own_length))
        refuse_looking_ahead(*role.origin);
    });
    if (traced_.is({"Reshape"})) return add_reshape_rule(traced_, verdict_);
    if (traced_.is({"Expand"})) return add_repetition_rule(traced_, verdict_);
    if (traced_.is({"Squeeze"}) && op_.list("axes", 1).value_or(Shape{}).empty()) {
      verdict_.rule = squeeze_like(op_.dims(0).present());
    } else if (count_timed() > 1) {
      std::vector<ChunkAxis> axes;
      for (int i = 0; i < std::ssize(in_); ++i) {
        if (is_timed(i)) axes.push_back({i, in_[i].axis});
      }
      verdict_.rule = check_lengths(axes);
    }
  }

  const TracedNode& traced_;
  const ir::Node& node_;
  ops::OpContext& op_;
  std::vector<TimeRole> in_;
  TimeRole time_;  // What the timed inputs have in common, with the first one's axis.
  TimeVerdict verdict_;
};

}  // namespace

bool TracedNode::is(std::initializer_list<std::string_view> names) const {
  return !op.call().lowering && std::ranges::count(names, op.call().name) > 0;
}

Index TracedNode::time_axis(ir::ValueId lowered) const {
  const Dims shape = op.b.dims(lowered);
  const auto follows = [&](const Dim& extent) { return follows_time(extent); };
  const Index count = std::ranges::count_if(shape, follows);
  if (count == 0) refuse("reduces over time, so it looks ahead", true);
  if (count > 1) refuse_mixing();
  return std::ranges::find_if(shape, follows) - shape.begin();
}

void TracedNode::refuse(std::string_view cause, bool looks_ahead) const {
  throw NotStreamable{fmt::format("{} {}", node.label, cause), looks_ahead};
}

void TracedNode::refuse_mixing() const {
  refuse("combines different times, or rondel cannot tell that it does not");
}

void TracedNode::refuse_length() const {
  refuse("uses a value that depends on the sequence's length, or on a position in it");
}

void refuse_looking_ahead(const ir::Node& origin) {
  throw NotStreamable{origin.label + " looks ahead in time", true};
}

TimeVerdict judge_node(const TracedNode& traced) { return NodeJudge(traced).run(); }

}  // namespace rondel::runtime
