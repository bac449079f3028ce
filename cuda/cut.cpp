#include "cuda/cut.h"

#include <algorithm>
#include <map>

#include "base/fail.h"
#include "compile/accelerator.h"
#include "cuda/split_net.h"
#include "cuda/translate.h"
#include "primitives/movement.h"
#include "rondel/cutting.h"

namespace rondel::cuda {
namespace {

using ir::Graph;
using ir::Node;

// The least that a round trip to the device takes, for the CPU's planner.
constexpr double kRoundTripNs = 20'000;

class ProgramPart final : public runtime::DevicePart {
 public:
  ProgramPart(std::shared_ptr<const DeviceProgram> program, std::string name)
      : program_(std::move(program)), name_(std::move(name)) {}

  [[nodiscard]] ops::Kernel compile(const ops::Signature& /*node*/,
                                    const ops::Target& /*target*/) const override {
    const auto run = [program = program_](const ops::Call& call, Index step) {
      if (call.context != nullptr && call.context->interrupter != nullptr)
        call.context->interrupter->check();
      program->run(call, step);
    };
    return {.run = ops::each_step(run), .step_ns = kRoundTripNs};
  }

  [[nodiscard]] DevicePartReport report() const override {
    DevicePartReport part = program_->report();
    part.name = name_;
    return part;
  }

 private:
  std::shared_ptr<const DeviceProgram> program_;
  std::string name_;
};

bool only_moves(const Node& node) {
  const auto* net = node.as<ir::StepNet>();
  return net != nullptr ? std::ranges::all_of(net->body.nodes, only_moves)
                        : node.as<ops::Movement>() != nullptr;
}

// The group as a graph of its own, which takes over its constants.
Graph extract(const Graph& whole, CutGroup& group) {
  Graph part;
  std::map<ir::ValueId, ir::ValueId> renamed;
  const auto rename = [&](ir::ValueId value) {
    const auto [entry, is_new] = renamed.try_emplace(value, static_cast<int>(part.values.size()));
    if (is_new) part.values.push_back(whole.values[value]);
    return entry->second;
  };
  std::erase_if(group.inputs, [&](TensorId value) { return whole.constant(value) != nullptr; });
  for (const TensorId value : group.inputs) part.inputs.push_back(rename(value));
  for (const OperatorId op : group.operators)
    part.nodes.emplace_back(whole.nodes[op]).rename_values(rename);
  for (const TensorId value : group.outputs) part.outputs.push_back(rename(value));
  return part;
}

class DeviceCutter {
 public:
  DeviceCutter(const std::shared_ptr<DeviceSession>& session, const std::string& device,
               Index lanes)
      : session_(session), device_(device), lanes_(lanes) {}

  void cut(Graph& graph) {
    divide_nested(graph);
    const std::vector<bool> used = used_values(graph);
    Cut parts = cut_graph(
        graph.dependencies(), graph.outputs,
        [&](OperatorId op) { return supports(graph, graph.nodes[op]); },
        [&](CutGroup& group) {
          std::erase_if(group.outputs, [&](TensorId value) { return !used[value]; });
        });
    std::vector<Node> nodes;
    for (const auto& [is_group, index] : parts.operators) {
      if (is_group) {
        add_group(graph, parts.groups[index], nodes);
      } else {
        nodes.push_back(graph.nodes[index]);
      }
    }
    graph.nodes = std::move(nodes);
    graph.prune();
  }

 private:
  [[nodiscard]] bool supports_primitive(const Graph& graph, const Node& node) const {
    return !translate(graph, node, lanes_).empty();
  }

  [[nodiscard]] static bool may_leave_cpu(const Node& node, const ir::StepNet& net) {
    return net.steps > 0 && !(node.annotation && node.annotation->device == "cpu");
  }

  [[nodiscard]] bool supports(const Graph& graph, const Node& node) const {
    const auto* net = node.as<ir::StepNet>();
    if (net == nullptr) return supports_primitive(graph, node);
    const Graph& body = net->body;
    const auto fits = [&](ir::ValueId value) {
      return body.type(value).bytes() > 0 && body.type(value).bytes() <= kMaxOperandBytes;
    };
    return may_leave_cpu(node, *net) && std::ranges::all_of(body.inputs, fits) &&
           std::ranges::all_of(body.outputs, fits) &&
           std::ranges::all_of(body.nodes,
                               [&](const Node& inner) { return supports_primitive(body, inner); });
  }

  // Crossing to the host at every step would cost more than the step. So a net that the device
  // supports only in part is split into whole nets, and only branches are cut inside.
  void divide_nested(Graph& graph) {
    std::vector<Node> nodes;
    for (Node& node : graph.nodes) {
      const auto* net = node.as<ir::StepNet>();
      if (net != nullptr && may_leave_cpu(node, *net) && !supports(graph, node)) {
        const auto in_body = [&](const Node& inner) {
          return supports_primitive(net->body, inner);
        };
        std::ranges::move(split_net(graph, node, in_body), std::back_inserter(nodes));
        continue;
      }
      if (const auto* old = node.as<ir::Branches>()) {
        auto branches = std::make_shared<ir::Branches>(*old);
        cut(branches->if_true);
        cut(branches->if_false);
        node.operation = std::move(branches);
      }
      nodes.push_back(std::move(node));
    }
    graph.nodes = std::move(nodes);
  }

  void add_group(const Graph& graph, CutGroup& group, std::vector<Node>& nodes) {
    std::ranges::sort(group.operators);  // The graph's own order keeps element-wise runs together.
    const auto computes = std::ranges::find_if(
        group.operators, [&](OperatorId op) { return !only_moves(graph.nodes[op]); });
    if (computes == group.operators.end()) {
      for (const OperatorId op : group.operators) nodes.push_back(graph.nodes[op]);
      return;
    }
    const std::string name =
        fmt::format("{} part {}, from {}", device_, parts_++, graph.nodes[*computes].label);
    try {
      auto program = std::make_shared<const DeviceProgram>(extract(graph, group), session_, lanes_);
      nodes.push_back({name, std::make_shared<ProgramPart>(std::move(program), name), group.inputs,
                       group.outputs, std::make_shared<Annotation>(Annotation{.device = device_})});
    } catch (const std::exception&) {
      throw current_error(name);
    }
  }

  const std::shared_ptr<DeviceSession>& session_;
  const std::string& device_;
  Index lanes_;
  int parts_ = 0;
};

}  // namespace

void cut_for_device(Graph& graph, const std::shared_ptr<DeviceSession>& session,
                    const std::string& device, Index lanes) {
  DeviceCutter(session, device, lanes).cut(graph);
}

}  // namespace rondel::cuda
