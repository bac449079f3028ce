#include "streaming/time_rules.h"

#include <map>

#include "model/linked_net.h"
#include "model/nodes.h"
#include "primitives/matmul.h"
#include "primitives/movement.h"

namespace rondel::runtime {
namespace {

using ir::kAbsent;
using ir::ValueId;
using RoleKind = TimeRole::Kind;

// The axes on which two samples of a value differ.
Shape varying_axes(const Shape& a, const Shape& b) {
  Shape axes;
  for (std::size_t axis = 0; axis < std::max(a.size(), b.size()); ++axis) {
    if (a.size() != b.size() || a[axis] != b[axis]) axes.push_back(static_cast<Index>(axis));
  }
  return axes;
}

bool same_constant(const Tensor* a, const Tensor* b) {
  if (a == nullptr || b == nullptr || a->shape() != b->shape()) return false;
  return a->bytes().data() == b->bytes().data() || std::ranges::equal(a->bytes(), b->bytes());
}

class NodeJudge {
 public:
  NodeJudge(const ir::Node& node, const std::vector<TimeRole>& inputs,
            std::array<SampledNode, 2>& samples)
      : node_(node),
        call_(model::call_of(node)),
        in_(inputs),
        samples_(samples),
        op_(samples[0].b, call_, samples[0].inputs, static_cast<int>(node.outputs.size())),
        verdict_{std::vector<TimeRole>(node.outputs.size())} {}

  TimeVerdict run() && {
    const TimeRole* timed = first(RoleKind::kTimed);
    const TimeRole* latest = first(RoleKind::kLatest);
    if (is({"Shape", "Size"})) {
      if (!is_constant_output(0)) verdict_.outputs[0].kind = RoleKind::kLength;
    } else if (latest != nullptr) {
      if (timed != nullptr) refuse_looking_ahead(*latest->origin);
      check_length_inputs();
      for_each_output([&](int output, TimeRole& role) {
        if (!varying_output_axes(output).empty()) refuse_looking_ahead(*latest->origin);
        role = *latest;
      });
    } else if (timed != nullptr) {
      time_ = *timed;
      check_length_inputs();
      follow_time();
    } else if (first(RoleKind::kLength) != nullptr) {
      follow_length();
    }
    return std::move(verdict_);
  }

 private:
  [[noreturn]] void refuse(std::string_view cause) const {
    throw NotStreamable{fmt::format("{} {}", node_.label, cause)};
  }
  [[noreturn]] void refuse_mixing() const {
    refuse("combines different times, or rondel cannot tell that it does not");
  }

  [[nodiscard]] bool is(std::initializer_list<std::string_view> names) const {
    return !call_.lowering && std::ranges::count(names, call_.name) > 0;
  }
  [[nodiscard]] const TimeRole* first(RoleKind kind) const {
    const auto found = std::ranges::find(in_, kind, &TimeRole::kind);
    return found == in_.end() ? nullptr : &*found;
  }
  [[nodiscard]] bool is_timed(std::size_t input) const {
    return input < in_.size() && in_[input].kind == RoleKind::kTimed;
  }
  [[nodiscard]] Index count_timed() const {
    return std::ranges::count(in_, RoleKind::kTimed, &TimeRole::kind);
  }
  void expect_only_timed(int input) const {
    if (!is_timed(input) || count_timed() != 1) refuse_mixing();
  }
  void expect_one_sequence() const {
    if (time_.sequences > 1) refuse("runs along an axis in which several sequences are merged");
  }

  [[nodiscard]] Shape in_shape(int input, int sample = 0) const {
    return samples_[sample].b.shape(samples_[sample].inputs[input]);
  }
  [[nodiscard]] Shape out_shape(int output, int sample = 0) const {
    return samples_[sample].b.shape(samples_[sample].outputs[output]);
  }
  [[nodiscard]] Shape varying_output_axes(int output) const {
    return varying_axes(out_shape(output, 0), out_shape(output, 1));
  }
  [[nodiscard]] bool is_constant_output(int output) const {
    return same_constant(samples_[0].b.graph().constant(samples_[0].outputs[output]),
                         samples_[1].b.graph().constant(samples_[1].outputs[output]));
  }
  template <class Visitor>
  void for_each_output(const Visitor& visit) {
    for (int i = 0; i < std::ssize(node_.outputs); ++i) {
      if (node_.outputs[i] != kAbsent) visit(i, verdict_.outputs[i]);
    }
  }

  // A chunk's length may stand for the sequence's in a shape, and nowhere else.
  void check_length_inputs() const {
    for (std::size_t i = 0; i < in_.size(); ++i) {
      const bool is_a_shape = (i == 1 && is({"Reshape", "Expand", "Gather", "Slice"})) ||
                              (i == 2 && is({"Slice"})) || (i == 4 && is({"RNN", "GRU", "LSTM"}));
      if (in_[i].kind == RoleKind::kLength && !is_a_shape) refuse_length();
    }
  }
  [[noreturn]] void refuse_length() const {
    refuse("uses a value that depends on the sequence's length, or on a position in it");
  }

  void follow_length() {
    const bool selects = is({"Gather", "Slice", "Split"}) && in_[0].kind == RoleKind::kLength;
    const bool repeats =
        is({"ConstantOfShape"}) || (is({"Expand", "Tile"}) && in_[0].kind == RoleKind::kFixed);
    for_each_output([&](int output, TimeRole& role) {
      const Shape axes = varying_output_axes(output);
      if ((selects && is_constant_output(output)) || (repeats && axes.empty())) return;
      const bool is_uniform =
          repeats && axes.size() == 1 && (!is({"Tile"}) || in_shape(0)[axes[0]] == 1);
      role = is_uniform ? TimeRole{RoleKind::kTimed, axes[0], 0} : TimeRole{RoleKind::kLength};
    });
  }

  void follow_time() {
    for (const TimeRole& role : in_) {
      if (role.kind != RoleKind::kTimed) continue;
      if (role.unsettled != time_.unsettled)
        refuse_looking_ahead(*(role.unsettled > time_.unsettled ? role : time_).origin);
      time_.sequences = merged(time_.sequences, role.sequences);
    }
    const auto* own = dynamic_cast<const ops::Lowering*>(call_.lowering.get());
    if (const auto* net = own != nullptr ? own->lower.target<model::LinkedNet>() : nullptr)
      return follow_linked_net(*net);
    if (is({"RNN", "GRU", "LSTM"})) return follow_layer();
    if (is({"Scan"}) && call_.opset >= 9) return follow_scan();
    if (is({"Conv", "ConvTranspose", "MaxPool", "AveragePool", "LpPool"})) return follow_window();
    if (is({"Pad"})) return follow_pad();
    if (is({"Gather"})) return follow_gather();
    if (is({"Slice"}) && !keeps_length()) return follow_slice();
    if (is({"Slice"}) && in_[1 % in_.size()].kind == RoleKind::kLength) refuse_length();
    if (is({"Concat"}) && ops::normal_axis(op_.required<Index>("axis"), op_.rank(0)) == time_.axis)
      return follow_concat();
    if (is({"Tile"}) && is_timed(0) && keeps_length()) return pass_on();
    follow_primitives();
    add_guard();
  }

  [[nodiscard]] Index merged(Index sequences, Index others) const {
    if (sequences != 0 && others != 0 && sequences != others) refuse_mixing();
    return std::max(sequences, others);
  }

  [[nodiscard]] bool keeps_length() const {
    return out_shape(0, 0)[time_.axis] == in_shape(0, 0)[time_.axis] &&
           out_shape(0, 1)[time_.axis] == in_shape(0, 1)[time_.axis];
  }

  [[nodiscard]] Index only_axis(const Shape& axes) const {
    if (axes.empty()) refuse("reduces over time, so it looks ahead");
    if (axes.size() > 1) refuse_mixing();
    return axes[0];
  }

  // The outputs from `first_output` on run along time as the inputs do.
  void pass_on(int first_output = 0) {
    for_each_output([&](int output, TimeRole& role) {
      if (output < first_output) return;
      role = time_;
      role.axis = only_axis(varying_output_axes(output));
    });
  }

  void carry(StreamingRule carrier, Index more_unsettled = 0) {
    expect_one_sequence();
    time_.sequences = 1;
    if (time_.unsettled == 0) time_.origin = &node_;
    time_.unsettled += more_unsettled;
    verdict_.carrier = std::move(carrier);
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

  void follow_layer() {
    const auto steps_axis = op_.get<Index>("layout", 0);
    if (!is_timed(0) || is_timed(1) || is_timed(2) || is_timed(3) || is_timed(7)) refuse_mixing();
    if (time_.axis == 1 - steps_axis) return pass_on();  // Each time is a row of its batch.
    expect_only_timed(0);
    if (op_.get<std::string>("direction", "forward") != "forward")
      refuse("runs backwards, so it looks ahead in time");
    if (op_.has(4) && in_[4].kind == RoleKind::kFixed && op_.b.constant_of(op_.input(4)))
      refuse("has constant sequence_lens");
    carry(carry_recurrence(
        is({"LSTM"}) ? std::vector<std::string>{"h", "c"} : std::vector<std::string>{"h"}, 5, 1));
    verdict_.is_recurrent = true;
    if (!node_.outputs.empty()) verdict_.outputs[0] = time_;
    mark_latest({1, 3});
  }

  // Its inputs are the states, then sequences with time on these axes.
  void follow_loop(int states, const Shape& axes) {
    if (count_timed() != std::ssize(axes)) refuse_mixing();
    for (int i = 0; i < std::ssize(axes); ++i) {
      if (!is_timed(states + i) ||
          in_[states + i].axis != ops::normal_axis(axes[i], op_.rank(states + i))) {
        refuse_mixing();
      }
    }
    std::vector<std::string> names;
    while (std::ssize(names) < states) names.push_back(fmt::format("state{}", names.size()));
    carry(carry_recurrence(std::move(names), 0, 0));
    verdict_.is_recurrent = true;
    pass_on(states);
    mark_latest({0, states});
  }

  void follow_scan() {
    for (const char* name : {"scan_input_directions", "scan_output_directions"}) {
      if (std::ranges::count(op_.get<Shape>(name, {}), 1) > 0)
        refuse("runs backwards, so it looks ahead in time");
    }
    const auto sequences = op_.required<Index>("num_scan_inputs");
    follow_loop(op_.input_count() - static_cast<int>(sequences),
                op_.get<Shape>("scan_input_axes", Shape(sequences, 0)));
  }

  void follow_linked_net(const model::LinkedNet& net) {
    if (net.options.backward) refuse("runs backwards, so it looks ahead in time");
    for (const model::SequenceLink& link : net.sequences) {
      if (link.offset != 0 || link.window.value_or(1) != 1) refuse_looking_ahead(node_);
    }
    const ir::Graph& body = *op_.required<ir::Subgraph>("body").graph;
    if (used_values(body)[body.inputs[op_.input_count()]]) refuse_length();  // Its timestep.
    follow_loop(static_cast<int>(net.histories.size()), Shape(net.sequences.size(), 0));
  }

  void follow_window() {
    expect_only_timed(0);
    if (time_.axis == 0) return pass_on();
    if (time_.axis == 1) refuse_mixing();
    const Index spatial = op_.rank(0) - 2;
    const auto setting = [&](const char* name, Index fallback, Index half = 0) {
      return op_.get<Shape>(name, Shape(2 * spatial, fallback))[half * spatial + time_.axis - 2];
    };
    const bool is_pool = !is({"Conv", "ConvTranspose"});
    const Index taps = is_pool ? setting("kernel_shape", 1) : op_.shape(1)[time_.axis];
    const Index span = (taps - 1) * setting("dilations", 1) + 1;
    const Index stride = setting("strides", 1);
    const auto auto_pad = op_.get<std::string>("auto_pad", "NOTSET");
    const Index front = auto_pad == "NOTSET" ? setting("pads", 0) : 0;
    const Index back = auto_pad == "NOTSET" ? setting("pads", 0, 1) : 0;
    if (span == 1 && stride == 1 && front == 0 && keeps_length()) return pass_on();
    if (auto_pad.starts_with("SAME") || op_.flag("ceil_mode")) refuse_looking_ahead(node_);
    if (stride > 1 && time_.unsettled > 0) refuse_looking_ahead(*time_.origin);
    if (is({"ConvTranspose"})) {
      const Index overhang = out_shape(0)[time_.axis] - in_shape(0)[time_.axis] * stride;
      if (front > 0 || overhang < 0 || call_.attributes.contains("output_shape"))
        refuse_looking_ahead(node_);
      carry(carry_transposed_window(time_.axis, span, stride), overhang);
    } else {
      if (stride > 1 && back > 0) refuse_looking_ahead(node_);
      if (is_pool && front > 0) refuse("pads along time, which a stream can do only with a Pad");
      carry(carry_window({time_.axis, span, stride, front}), back);
    }
    pass_on();
  }

  void follow_pad() {
    expect_only_timed(0);
    const Shape pads = op_.opset() < 11 ? op_.required<Shape>("pads") : op_.known_integers(1);
    std::size_t front = time_.axis;
    if (op_.has(3)) {
      const Shape axes = op_.known_integers(3);
      const auto normal = [&](Index axis) { return ops::normal_axis(axis, op_.rank(0)); };
      front = std::ranges::find(axes, time_.axis, normal) - axes.begin();
    }
    const std::size_t back = front + pads.size() / 2;
    if (back == pads.size() || (pads[front] == 0 && pads[back] == 0)) return pass_on();
    const auto mode = op_.get<std::string>("mode", "constant");
    if (pads[front] < 0 || (pads[front] > 0 && mode != "constant" && mode != "edge"))
      refuse_looking_ahead(node_);
    // A crop at the back takes the unsettled items first.
    const Index settled = std::clamp<Index>(-pads[back], 0, time_.unsettled);
    Shape own = pads;
    own[back] += settled;
    carry(carry_pad(time_.axis, own, front, back), std::max<Index>(0, pads[back]) - settled);
    pass_on();
  }

  void follow_concat() {
    const int signal = static_cast<int>(first(RoleKind::kTimed) - in_.data());
    expect_only_timed(signal);
    Index after = 0;
    for (int i = signal + 1; i < op_.input_count(); ++i) after += op_.shape(i)[time_.axis];
    carry(carry_concat(signal), after);
    pass_on();
  }

  void follow_gather() {
    if (count_timed() != 1) refuse_mixing();
    if (is_timed(1)) return pass_on();  // A table that is looked up at each time.
    if (ops::normal_axis(op_.get<Index>("axis", 0), op_.rank(0)) != time_.axis) {
      if (in_[1].kind == RoleKind::kLength) refuse_length();
      return pass_on();
    }
    for (int sample = 0; sample < 2; ++sample) {
      if (!samples_[sample].b.constant_of(samples_[sample].inputs[1])) refuse_mixing();
      const Shape at =
          ops::OpContext(samples_[sample].b, call_, samples_[sample].inputs, 1).known_integers(1);
      if (at != Shape{-1} && at != Shape{in_shape(0, sample)[time_.axis] - 1}) refuse_mixing();
    }
    mark_latest({0, 1});
  }

  // What a Slice takes of the time axis. It must take every item of that, and all of the others.
  [[nodiscard]] Range taken(int sample) const {
    const ir::Graph& graph = samples_[sample].b.graph();
    const Shape from = in_shape(0, sample);
    const Shape to = out_shape(0, sample);
    const auto* slice = graph.nodes.size() == 1 ? graph.nodes[0].as<ops::Movement>() : nullptr;
    if (slice == nullptr || with_extent(from, time_.axis, to[time_.axis]) != to) refuse_mixing();
    const ops::Move move = slice->moves({graph, graph.nodes[0]})[0];
    if (move.from_strides != dense_strides(from)) refuse_mixing();
    const Index begin = move.from / move.from_strides[time_.axis];
    return {begin, begin + to[time_.axis]};
  }

  void follow_slice() {
    expect_only_timed(0);
    const std::array ranges{taken(0), taken(1)};
    const Index dropped = in_shape(0, 0)[time_.axis] - ranges[0].end;
    if (dropped != in_shape(0, 1)[time_.axis] - ranges[1].end) refuse_mixing();
    if (dropped == 0 && ranges[0].size() == 1 && ranges[1].size() == 1) return mark_latest({0, 1});
    if (ranges[0].begin != ranges[1].begin) refuse_mixing();
    const Index settled = std::min(dropped, time_.unsettled);
    carry(carry_slice(time_.axis, ranges[0].begin, dropped - settled), -settled);
    pass_on();
  }

  // Any other node treats times apart if each primitive that it was lowered to does.
  void follow_primitives() {
    const ir::Graph& a = samples_[0].b.graph();
    const ir::Graph& b = samples_[1].b.graph();
    if (a.nodes.size() != b.nodes.size()) refuse_mixing();
    std::map<ValueId, TimeRole> timed;
    for (std::size_t i = 0; i < in_.size(); ++i) {
      if (is_timed(i)) timed[samples_[0].inputs[i]] = in_[i];
    }
    for (std::size_t i = 0; i < a.nodes.size(); ++i)
      follow_primitive(a.nodes[i], b.nodes[i], timed);
    const Index length =
        in_shape(static_cast<int>(first(RoleKind::kTimed) - in_.data()))[time_.axis];
    for_each_output([&](int output, TimeRole& role) {
      const auto found = timed.find(samples_[0].outputs[output]);
      if (found == timed.end()) {
        role.kind = is_constant_output(output) ? RoleKind::kFixed : RoleKind::kLength;
        return;
      }
      role = found->second;
      if (role.unsettled > 0 && out_shape(output)[role.axis] != length)
        refuse_looking_ahead(*role.origin);
    });
  }

  void follow_primitive(const ir::Node& node, const ir::Node& twin,
                        std::map<ValueId, TimeRole>& timed) const {
    const auto lead =
        std::ranges::find_if(node.inputs, [&](ValueId v) { return timed.contains(v); });
    if (lead == node.inputs.end()) return;
    const auto* primitive = node.as<ops::Primitive>();
    if (primitive == nullptr || node.outputs.size() != 1 ||
        node.inputs.size() != twin.inputs.size())
      refuse_mixing();
    const ops::Signature one(samples_[0].b.graph(), node);
    const ops::Signature other(samples_[1].b.graph(), twin);
    const TimeRole from = timed[*lead];
    TimeRole to = from;
    to.axis = only_axis(varying_axes(one.out().shape, other.out().shape));
    if (node.as<ops::Reshape>() != nullptr) {
      const Index before = product(one.in(0).shape, 0, from.axis) * from.sequences;
      const Index outer = product(one.out().shape, 0, to.axis);
      to.sequences = before / outer;
      if (before % outer != 0 || one.out().shape[to.axis] % std::max<Index>(1, to.sequences) != 0)
        refuse_mixing();
      timed[node.outputs[0]] = to;
      return;
    }
    const auto* matmul = node.as<ops::MatMul>();
    const auto axes =
        primitive->slice_along(one, static_cast<int>(lead - node.inputs.begin()), from.axis);
    if (matmul == nullptr && (!axes || axes->output != to.axis)) refuse_mixing();
    for (int i = 0; i < one.inputs(); ++i) {
      const auto own = timed.find(node.inputs[i]);
      if (own == timed.end()) {
        const bool is_fixed = one.constant(i) != nullptr
                                  ? same_constant(one.constant(i), other.constant(i))
                                  : one.in(i) == other.in(i);
        if (!is_fixed) refuse_length();
        continue;
      }
      const Index axis = own->second.axis;
      const Index rank = one.in(i).rank();
      const bool is_apart =
          matmul == nullptr ? axis == axes->inputs[i]
                            : i < 2 && axis != rank - (i == 0 || matmul->b_is_transposed ? 1 : 2);
      if (!is_apart) refuse_mixing();
      to.sequences = merged(to.sequences, own->second.sequences);
    }
    timed[node.outputs[0]] = to;
  }

  void add_guard() {
    if (is({"Reshape"})) {
      const TimeRole& to = verdict_.outputs[0];
      verdict_.carrier = guard_reshape({in_shape(0), time_.axis, time_.sequences > 1},
                                       {out_shape(0), to.axis, to.sequences > 1});
    } else if (is({"Squeeze"}) && op_.list("axes", 1).value_or(Shape{}).empty()) {
      verdict_.carrier = guard_squeeze(in_shape(0));
    } else if (count_timed() > 1) {
      std::vector<std::pair<int, Index>> inputs;
      for (int i = 0; i < std::ssize(in_); ++i) {
        if (is_timed(i)) inputs.emplace_back(i, in_[i].axis);
      }
      verdict_.carrier = guard_lengths(inputs);
    }
  }

  const ir::Node& node_;
  const ir::OperatorCall& call_;
  const std::vector<TimeRole>& in_;
  std::array<SampledNode, 2>& samples_;
  ops::OpContext op_;  // On the first sample.
  TimeRole time_;      // What the timed inputs have in common, with the first one's axis.
  TimeVerdict verdict_;
};

}  // namespace

void refuse_looking_ahead(const ir::Node& origin) {
  throw NotStreamable{origin.label + " looks ahead in time"};
}

TimeVerdict judge_node(const ir::Node& node, const std::vector<TimeRole>& inputs,
                       std::array<SampledNode, 2>& samples) {
  return NodeJudge(node, inputs, samples).run();
}

}  // namespace rondel::runtime
