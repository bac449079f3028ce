#include "model/trainable.h"

#include <algorithm>
#include <map>
#include <set>
#include <variant>

#include "model/data_flow.h"
#include "model/weights.h"

namespace rondel::model {
namespace {

using FlowStep = DataFlow::Step;
using Marks = DataFlow::Marks;

bool reads_only_the_type(const FlowStep& step, int input) {
  return step.is({"Shape", "Size", "EyeLike", "RandomNormalLike", "RandomUniformLike"}) ||
         (input == 1 && step.is({"CastLike"}));
}

bool casts_to_floats(const FlowStep& cast) {
  constexpr Index kFloatCodes[] = {1, 10, 11, 16};  // Float32, float16, float64 and bfloat16.
  const auto found = cast.call->attributes.find("to");
  const Index* code =
      found == cast.call->attributes.end() ? nullptr : std::get_if<Index>(&found->second);
  return code != nullptr && std::ranges::count(kFloatCodes, *code) > 0;
}

// Those that a quantiser has measured. A step of training is about as large as one of them.
bool is_a_scale(const FlowStep& step, int input) {
  return input > 0 && (step.call->name.ends_with("QuantizeLinear") ||
                       step.call->name.ends_with("DequantizeLinear"));
}

// The input sets a size, a bound or a choice, and is no operand of the arithmetic.
bool only_steers(const FlowStep& step, int input) {
  return reads_only_the_type(step, input) || is_a_scale(step, input) ||
         step.is({"ArgMax", "ArgMin", "Bernoulli", "Equal", "Greater", "GreaterOrEqual", "IsInf",
                  "IsNaN", "Less", "LessOrEqual", "MelWeightMatrix", "Multinomial", "NonZero",
                  "OneHot", "Range"}) ||
         (input > 0 && step.is({"Clip", "Dropout", "Pad", "Pow", "Resize", "STFT", "Upsample"})) ||
         (step.is({"Cast"}) && !casts_to_floats(step));
}

// The outputs are made of this input's elements.
constexpr auto kPassesOn = [](const FlowStep& step, int input) {
  return !only_steers(step, input) && step.is({"Cast",
                                               "CastLike",
                                               "Compress",
                                               "Concat",
                                               "ConcatFromSequence",
                                               "DequantizeLinear",
                                               "Dropout",
                                               "Expand",
                                               "Flatten",
                                               "Gather",
                                               "GatherElements",
                                               "GatherND",
                                               "Identity",
                                               "Optional",
                                               "OptionalGetElement",
                                               "Pad",
                                               "QuantizeLinear",
                                               "Reshape",
                                               "SequenceAt",
                                               "SequenceConstruct",
                                               "SequenceInsert",
                                               "Slice",
                                               "Split",
                                               "SplitToSequence",
                                               "Squeeze",
                                               "Tile",
                                               "Transpose",
                                               "Unsqueeze",
                                               "Where"});
};

constexpr auto kPassesOnOrShifts = [](const FlowStep& step, int input) {
  return kPassesOn(step, input) || step.is({"Add", "Max", "Sum"});
};

bool is_product(const FlowStep& step) {
  return step.is({"Conv", "ConvTranspose", "Einsum", "Gemm", "MatMul", "com.microsoft.FusedConv",
                  "com.microsoft.FusedGemm", "com.microsoft.FusedMatMul"});
}

bool is_recurrence(const FlowStep& step) { return step.is({"GRU", "LSTM", "RNN"}); }

class WeightUses {
 public:
  explicit WeightUses(const ir::Model& model)
      : model_(model),
        flow_(model.graph),
        varies_(flow_.downstream(required_inputs(), [](const FlowStep& step, int input) {
          return !reads_only_the_type(step, input);
        })) {}

  [[nodiscard]] std::vector<std::string> trainable() const {
    const NamedTensors weights = weights_of(model_);
    const Marks is_operand =
        flow_.upstream(model_.graph.outputs,
                       [](const FlowStep& step, int input) { return !only_steers(step, input); });
    const Marks is_statistic = statistics();
    const Marks is_statistic_written_out = statistics_written_out();
    const Marks is_under_root = flow_.upstream(roots(), kPassesOnOrShifts);
    const Marks is_parameter = layer_parameters();
    const Marks is_initial_state = initial_states();

    // A weight in a function is a value in each call of it.
    std::set<std::string> trained;
    std::set<std::string> frozen;
    for (ir::ValueId value = 0; value < std::ssize(flow_.values()); ++value) {
      const auto weight = weights.find(name_of(value));
      if (weight == weights.end() || !is_stored(value)) continue;
      const auto& [name, tensor] = *weight;
      const bool is_single = product(tensor.shape()) == 1;
      const bool is_zero =
          std::ranges::all_of(tensor.bytes(), [](std::byte b) { return b == std::byte{0}; });
      // Exporters that keep parameters in Constant nodes keep the program's literals there too.
      const bool is_literal = flow_.producer(value) != nullptr && !is_parameter[value] &&
                              (is_single || (is_zero && is_initial_state[value]));
      const bool is_epsilon = is_single && is_under_root[value];
      if (is_statistic[value] || is_statistic_written_out[value] || is_epsilon) frozen.insert(name);
      if (is_operand[value] && !is_literal && !tensor.shape().empty() &&
          finiteness_of(tensor) == Finiteness::kFinite)
        trained.insert(name);
    }
    std::erase_if(trained, [&](const std::string& name) { return frozen.contains(name); });
    return {trained.begin(), trained.end()};
  }

 private:
  [[nodiscard]] ir::Values required_inputs() const {
    ir::Values required;
    for (std::size_t i = 0; i < model_.inputs.size(); ++i) {
      if (!model_.defaults[i]) required.push_back(model_.graph.inputs[i]);
    }
    return required;
  }

  // Composing may rename an input's value, and not the input.
  [[nodiscard]] const std::string& name_of(ir::ValueId value) const {
    const auto input = input_places_.find(value);
    return input != input_places_.end() ? model_.inputs[input->second].name
                                        : flow_.values()[value]->name;
  }

  [[nodiscard]] bool is_stored(ir::ValueId value) const {
    const FlowStep* producer = flow_.producer(value);
    return producer != nullptr ? producer->is({"Constant"})
                               : flow_.values()[value]->constant || input_places_.contains(value);
  }

  [[nodiscard]] bool is_fixed(ir::ValueId value) const {
    return value != ir::kAbsent && !varies_[value];
  }

  [[nodiscard]] ir::Values roots() const {
    return flow_.inputs_where([](const FlowStep& step, int /*input*/) {
      return step.is({"Log", "Sqrt"});
    });
  }

  // The search stops where the signal is mixed, since a mean that is taken of the signal does not
  // make statistics of the layers before it.
  [[nodiscard]] Marks statistics() const {
    return flow_.upstream(flow_.inputs_where([](const FlowStep& step, int input) {
      return input >= 3 && step.is({"BatchNormalization"});
    }),
                          [&](const FlowStep& step, int input) {
                            return kPassesOnOrShifts(step, input) ||
                                   step.is({"Abs", "Clip", "Div", "Exp", "Min", "Mul", "Pow",
                                            "Relu", "Softplus", "Sqrt", "Sub"}) ||
                                   std::ranges::any_of(step.outputs, [&](ir::ValueId output) {
                                     return is_fixed(output);
                                   });
                          });
  }

  // Those of (x - mean) / deviation and (x - mean) · scale / √(variance + ε).
  [[nodiscard]] Marks statistics_written_out() const {
    ir::Values found = roots();
    std::erase_if(found, [&](ir::ValueId value) { return !is_fixed(value); });
    const auto always = [](const FlowStep& /*step*/, int /*input*/) { return true; };
    const Marks follows_root = flow_.downstream(found, always);
    ir::Values stored;
    for (ir::ValueId value = 0; value < std::ssize(flow_.values()); ++value) {
      if (is_stored(value)) stored.push_back(value);
    }
    const Marks is_as_stored = flow_.downstream(stored, kPassesOn);
    for (const FlowStep& step : flow_.steps()) {
      if (!step.is({"Div", "Mul"}) || step.inputs.size() != 2) continue;
      const FlowStep* centring = flow_.producer(step.inputs[0]);
      const ir::ValueId factor = step.inputs[1];
      if (centring == nullptr || !centring->is({"Sub"}) || centring->inputs.size() != 2 ||
          is_fixed(centring->inputs[0]) || !is_fixed(centring->inputs[1]) || !is_fixed(factor)) {
        continue;
      }
      const bool is_deviation = step.is({"Div"}) && is_as_stored[factor];
      if (is_deviation) found.push_back(factor);
      if (is_deviation || follows_root[factor]) found.push_back(centring->inputs[1]);
    }
    return flow_.upstream(found, kPassesOnOrShifts);
  }

  [[nodiscard]] Marks layer_parameters() const {
    const auto is_parameter = [&](const FlowStep& step, int input) {
      if (step.is({"Add"}) && step.inputs.size() == 2) {
        const FlowStep* other = flow_.producer(step.inputs[1 - input]);
        return other != nullptr && is_product(*other);
      }
      if (is_recurrence(step)) return input <= 3 || input == 7;
      return is_product(step) || step.is({"PRelu"}) || step.type().ends_with("Normalization");
    };
    return flow_.upstream(flow_.inputs_where(is_parameter), kPassesOn);
  }

  [[nodiscard]] Marks initial_states() const {
    ir::Values states = flow_.inputs_where([](const FlowStep& step, int input) {
      return is_recurrence(step) && (input == 5 || input == 6);
    });
    states.insert(states.end(), flow_.initial_states().begin(), flow_.initial_states().end());
    return flow_.upstream(states, kPassesOn);
  }

  [[nodiscard]] std::map<ir::ValueId, std::size_t> find_input_places() const {
    std::map<ir::ValueId, std::size_t> places;
    for (const ir::ValueId input : model_.graph.inputs) places.emplace(input, places.size());
    return places;
  }

  const ir::Model& model_;
  DataFlow flow_;
  Marks varies_;  // With the elements of what is fed.
  std::map<ir::ValueId, std::size_t> input_places_ = find_input_places();
};

}  // namespace

std::vector<std::string> trainable_weights(const ir::Model& model) {
  return WeightUses(model).trainable();
}

}  // namespace rondel::model
