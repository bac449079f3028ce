#include "inspect_command.h"

#include <fmt/format.h>

#include <fstream>
#include <optional>

#include "array_files.h"
#include "rondel/session.h"
#include "sample_feeds.h"

namespace rondel::cli {
namespace {

void print_model(const Model& model) {
  for (const TensorInfo& input : model.get_inputs())
    fmt::print("input {:?}: {}\n", input.name, describe_type(input));
  for (const TensorInfo& output : model.get_outputs())
    fmt::print("output {:?}: {}\n", output.name, describe_type(output));
  for (const auto& [input, output] : model.likely_states())
    fmt::print("likely state: {:?} is fed by {:?}\n", input, output);
  for (const std::string& type : model.missing_operators())
    fmt::print("missing operator: {:?}\n", type);
}

std::string edges_text(const std::vector<EdgeReport>& edges) {
  std::string text;
  for (const EdgeReport& edge : edges)
    text +=
        fmt::format("{} {}{}", text.empty() ? " ->" : ",", edge.to, edge.recurrent ? " next" : "");
  return text;
}

void print_operator(int position, const OperatorReport& op) {
  std::string facts =
      fmt::format("{} dynamic, {} recurrent", op.dynamic_inputs, op.recurrent_inputs);
  if (op.frontier) facts += ", frontier";
  if (op.is_link) facts += ", link";
  if (op.reads_timestep) facts += ", timestep";
  if (op.is_async) facts += ", asynchronous";
  for (const int net : op.nets) facts += fmt::format(", runs net {}", net);
  fmt::print("  operator {}: {} [{}]{}\n", position, op.name, facts, edges_text(op.dependents));
}

void print_plan(const NamedTensors& feeds, const PlanReport& plan) {
  fmt::print("\nplan for\n");
  for (const auto& [name, tensor] : feeds)
    fmt::print("  {:?}: {}\n", name, to_string(type_of(tensor)));
  for (int index = 0; const NetReport& net : plan.nets) {
    fmt::print("\nnet {}: {}\n", index,
               index == 0 ? "the model"
                          : fmt::format("{} steps {}", net.steps,
                                        net.backward ? "backwards" : "forwards"));
    fmt::print("  strategy: {}\n  blocks: {} steps each, {} in flight\n  memory: {} bytes\n",
               net.strategy, net.block_steps, net.blocks_in_flight, net.arena_bytes);
    for (int position = 0; const OperatorReport& op : net.operators) print_operator(position++, op);
    for (int number = 0; const ChainReport& chain : net.chains) {
      fmt::print("  chain {}: operators {}{}\n", number++, fmt::join(chain.operators, " "),
                 edges_text(chain.dependents));
    }
    ++index;
  }
}

// For the first of `samples` that the model accepts. If it takes none, says why.
std::optional<PlanReport> explain_first(const Session& session,
                                        const std::vector<NamedTensors>& samples) {
  std::string first_refusal;
  for (const NamedTensors& feeds : samples) {
    try {
      PlanReport plan = session.explain(feeds);
      print_plan(feeds, plan);
      return plan;
    } catch (const Error& error) {
      if (first_refusal.empty()) first_refusal = error.what();
    }
  }
  fmt::print("\nno plan for made-up inputs, so try --steps or --inputs: {}\n", first_refusal);
  return std::nullopt;
}

}  // namespace

void InspectCommand::execute() const {
  refuse_overwriting(dot_file, {model, inputs_file});
  const Model loaded = Model::load(model, options.limits);
  print_model(loaded);
  std::optional<PlanReport> plan;
  if (loaded.missing_operators().empty()) {
    const Session session(loaded, options);
    if (inputs_file.empty()) {
      plan = explain_first(session, sample_feeds(loaded, steps));
    } else {
      const NamedTensors feeds = read_npz(inputs_file);
      print_plan(feeds, plan.emplace(session.explain(feeds)));
    }
  }
  if (!dot_file.empty() &&
      !(std::ofstream(dot_file) << (plan ? plan->to_dot() : loaded.to_dot()) << std::flush)) {
    throw Error(ErrorCode::kIo, fmt::format("cannot write {:?}", dot_file));
  }
}

}  // namespace rondel::cli
