#include "inspect_command.h"

#include <fmt/format.h>

#include <optional>

#include "array_files.h"
#include "model_summary.h"
#include "rondel/session.h"
#include "sample_feeds.h"
#include "text_files.h"

namespace rondel::cli {
namespace {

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
  if (op.annotation.scheme != Scheme::kNone)
    facts += fmt::format(", {} {}", name_of(op.annotation.scheme), op.annotation.count);
  for (const int net : op.nets) facts += fmt::format(", runs net {}", net);
  fmt::print("  operator {}: {} [{}]{}\n", position, op.name, facts, edges_text(op.dependents));
}

std::string event_text(const DeviceChainReport& chain, int blocks_back) {
  if (chain.events == 1) return fmt::format("event {}", chain.first_event);
  const std::string block = blocks_back == 0 ? "b" : fmt::format("(b - {})", blocks_back);
  return fmt::format("event {} + {} mod {}", chain.first_event, block, chain.events);
}

void print_device_net(const DeviceNetReport& net) {
  const bool by_layer = net.assignment == StreamAssignment::kByLayer;
  fmt::print("  step net: {} steps in blocks of {}, rings of {} blocks\n", net.steps,
             net.block_steps, net.ring_slots);
  fmt::print("    streams: {}, by {}\n    events: {}\n", net.streams,
             by_layer ? "layer" : "timestep", net.events);
  for (const int stream : net.forks)
    fmt::print("    at the start, stream {} waits for stream 0 (event 0)\n", stream);
  for (int number = 0; const DeviceChainReport& chain : net.chains) {
    fmt::print("    chain {}, block b: on stream {}, {} launches\n", number++,
               by_layer ? std::to_string(chain.stream) : fmt::format("b mod {}", net.streams),
               chain.launches);
    for (const auto& [parent, blocks_back] : chain.waits) {
      fmt::print("      waits for chain {}, block b{} ({})\n", parent,
                 blocks_back == 0 ? "" : fmt::format(" - {}", blocks_back),
                 event_text(net.chains[parent], blocks_back));
    }
    for (const std::string& node : chain.nodes) fmt::print("      runs {}\n", node);
    if (chain.events > 0) fmt::print("      records {}\n", event_text(chain, 0));
  }
  for (const int stream : net.joins)
    fmt::print("    at the end, stream 0 waits for stream {} (event 0)\n", stream);
}

void print_device_part(const DevicePartReport& part) {
  fmt::print("\n{}\n  copies: {} bytes in, {} out\n  memory: {} bytes\n", part.name,
             part.input_bytes, part.output_bytes, part.arena_bytes);
  fmt::print("  outside step nets: on stream 0, {} launches\n", part.launches);
  for (const DeviceNetReport& net : part.nets) print_device_net(net);
}

void print_plan(const NamedTensors& feeds, const PlanReport& plan) {
  fmt::print("\nplan for\n");
  for (const auto& [name, tensor] : feeds)
    fmt::print("  {:?}: {}\n", name, to_string(type_of(tensor)));
  for (const std::string& pin : plan.pinned_lengths) fmt::print("  {}\n", pin);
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
  for (const DevicePartReport& part : plan.device_parts) print_device_part(part);
}

// Empty if no made-up inputs fit the model.
std::optional<PlanReport> plan_and_print(const InspectCommand& command, const Model& model,
                                         const Session& session) {
  NamedTensors feeds;
  if (!command.inputs_file.empty()) feeds = read_npz(command.inputs_file);
  try {
    if (command.inputs_file.empty()) feeds = sample_inputs(model, session, command.steps, 1).feeds;
  } catch (const Error& refusal) {
    fmt::print("\n{}\n", refusal.what());
    return std::nullopt;
  }
  PlanReport plan = session.explain(feeds);
  print_plan(feeds, plan);
  return plan;
}

}  // namespace

void InspectCommand::execute() const {
  refuse_overwriting(dot_file, {model, inputs_file});
  const Model loaded = Model::load(model, options.limits);
  print_model(loaded);
  std::optional<PlanReport> plan;
  if (loaded.missing_operators().empty()) {
    SessionOptions planning = options;
    planning.cuda.simulate = true;  // The plan is the same, and needs no GPU.
    const Session session(loaded, planning);
    print_streaming(session);
    if (shows_plan) plan = plan_and_print(*this, loaded, session);
  }
  if (!dot_file.empty()) write_text(dot_file, plan ? plan->to_dot() : loaded.to_dot());
}

}  // namespace rondel::cli
