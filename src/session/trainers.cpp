#include "session/trainers.h"

#include <utility>

#include "base/fail.h"
#include "model/nodes.h"
#include "model/weights.h"
#include "session/weight_set.h"

namespace rondel::runtime {
namespace {

void expect_floats(const TensorInfo& info, const char* role) {
  if (kind_of(info.dtype) == 'f') return;
  fail(ErrorCode::kInvalidArgument, "{} {}: expected floats, which have gradients, got {}", role,
       quote(info.name), describe_type(info));
}

void keep_outputs(ir::Model& model, const std::vector<std::string>& names) {
  const std::vector<TensorInfo> declared = std::exchange(model.outputs, {});
  const ir::Values values = std::exchange(model.graph.outputs, {});
  for (const std::string& name : names) {
    const int output = ir::index_of(declared, name, "output");
    expect_floats(model.outputs.emplace_back(declared[output]), "output");
    model.graph.outputs.push_back(values[output]);
  }
}

// No gradient is divided by a scheme, or runs on a device.
void drop_annotations(ir::Graph& graph) {
  for (ir::Node& node : graph.nodes) {
    node.annotation = nullptr;
    if (!model::call_of(node).has_selector) continue;
    model::edit_call(node).has_selector = false;
    node.inputs.pop_back();
  }
}

std::shared_ptr<const Trainer> make_trainer(const WeightSet& weight_set,
                                            const GradientQuestion& question) {
  auto trainer = std::make_shared<Trainer>();
  trainer->question = question;
  trainer->frozen = weight_set.weights();
  NamedTensors trained;
  for (const std::string& name : question.wrt) trained.insert(trainer->frozen.extract(name));
  ir::Model model = weight_set.model();
  keep_outputs(model, question.outputs);
  model::rewrite_graphs(model.graph, drop_annotations);
  model::make_inputs(model, trained);
  GradientSpec spec{{}, question.checkpoints};
  for (const std::string& name : question.wrt) {
    const auto input = std::ranges::find(model.inputs, name, &TensorInfo::name);
    if (input == model.inputs.end()) {
      NamedTensors known = weight_set.weights();
      for (const TensorInfo& info : model.inputs) known.emplace(info.name, Tensor());
      refuse_name(name, "an input or a weight", known);
    }
    expect_floats(*input, "input");
    spec.inputs.push_back(static_cast<int>(input - model.inputs.begin()));
  }
  const SessionOptions& given = weight_set.shared().options;
  const SessionOptions options{.threads = given.threads,
                               .strategy = given.strategy,
                               .partition = given.partition,
                               .operators = given.operators,
                               .limits = given.limits,
                               .seed = given.seed};
  const auto no_fingerprint = [] { return std::uint64_t{0}; };
  trainer->engine = std::make_unique<Engine>(std::move(model), options, no_fingerprint, spec);
  return trainer;
}

}  // namespace

std::shared_ptr<const Trainer> Trainers::get(const WeightSet& weight_set,
                                             const GradientQuestion& question) {
  constexpr std::size_t kCapacity = 4;
  const auto is_present = [&](const auto& weight) {
    return weight_set.weights().at(weight.first).bytes().data() == weight.second.bytes().data();
  };
  const auto lock = mutex_.lock_or_reset(recent_);
  const auto found = std::ranges::find_if(recent_, [&](const auto& trainer) {
    return trainer->question == question && std::ranges::all_of(trainer->frozen, is_present);
  });
  if (found != recent_.end()) {
    recent_.splice(recent_.begin(), recent_, found);
  } else {
    recent_.push_front(make_trainer(weight_set, question));
    if (recent_.size() > kCapacity) recent_.pop_back();
  }
  return recent_.front();
}

void refuse_name(std::string_view name, std::string_view what, const NamedTensors& known) {
  constexpr std::size_t kMaxListed = 24;
  std::vector<std::string_view> names;
  for (const auto& entry : known) {
    if (names.size() < kMaxListed) names.push_back(entry.first);
  }
  fail(ErrorCode::kInvalidArgument, "expected {} among {}{}, got {}", what, quote_all(names),
       known.size() > kMaxListed ? fmt::format(" and {} more", known.size() - kMaxListed) : "",
       quote(name));
}

}  // namespace rondel::runtime
