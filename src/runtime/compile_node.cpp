#include "runtime/compile_node.h"

#include "base/fail.h"
#include "runtime/program.h"

namespace rondel::runtime {
namespace {

ops::Kernel compile_step_net(std::shared_ptr<const graph::StepNet> net, const ops::Target& target,
                             Strategy strategy) {
  const auto program = std::make_shared<const Program>(std::move(net), target, strategy);
  return {.run = ops::each_step(
              [program](const ops::Call& call, Index step) { program->run(call, step); }),
          .scratch_bytes = program->arena_bytes(),
          .step_ns = program->arrangement().estimate_ns};
}

ops::Kernel compile_branches(const graph::Branches& branches, const ops::Target& target,
                             Strategy strategy) {
  const auto compile = [&](const graph::Graph& branch) {
    return std::make_shared<const Program>(std::make_shared<graph::StepNet>(single_step(branch)),
                                           target, strategy);
  };
  const auto if_true = compile(branches.if_true);
  const auto if_false = compile(branches.if_false);
  const auto run = [if_true, if_false](const ops::Call& call, Index step) {
    ops::Call rest = call;
    ++rest.inputs;
    (*call.in<std::uint8_t>(0, step) != 0 ? if_true : if_false)->run(rest, step);
  };
  return {
      .run = ops::each_step(run),
      .scratch_bytes = std::max(if_true->arena_bytes(), if_false->arena_bytes()),
      .step_ns = std::max(if_true->arrangement().estimate_ns, if_false->arrangement().estimate_ns)};
}

}  // namespace

ops::Kernel compile_node(const graph::Graph& graph, const graph::Node& node,
                         const ops::Target& target, Strategy strategy) {
  if (auto net = std::dynamic_pointer_cast<const graph::StepNet>(node.operation)) {
    return compile_step_net(std::move(net), target, strategy);
  }
  if (const auto* branches = node.as<graph::Branches>())
    return compile_branches(*branches, target, strategy);
  try {
    return node.as<ops::Primitive>()->compile({graph, node}, target);
  } catch (const std::exception&) {
    throw current_error(node.label);
  }
}

}  // namespace rondel::runtime
