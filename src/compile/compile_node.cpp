#include "compile/compile_node.h"

#include "base/fail.h"
#include "compile/program.h"
#include "kernels/narrow.h"
#include "primitives/fused_cell.h"

namespace rondel::runtime {
namespace {

// Runs the only net, or with two the one that the first input picks.
ops::Kernel kernel_for(const std::vector<std::shared_ptr<const Program>>& nets) {
  ops::Kernel kernel{.run = ops::each_step([nets](const ops::Call& call, Index step) {
                       if (nets.size() == 1) return nets[0]->run(call, step);
                       ops::Call rest = call;
                       ++rest.inputs;
                       nets[*call.in<std::uint8_t>(0, step) != 0 ? 0 : 1]->run(rest, step);
                     })};
  for (const auto& net : nets) {
    kernel.scratch_bytes = std::max(kernel.scratch_bytes, net->arena_bytes());
    for (const FlatOp& op : net->flat().ops) kernel.is_divided |= op.kernel.is_divided;
    kernel.step_ns = std::max(kernel.step_ns, net->arrangement().one_thread_ns);
    kernel.threaded_ns = std::max(kernel.threaded_ns, net->arrangement().estimate_ns);
  }
  return kernel;
}

// With the precision that the node's annotation asks for, if any.
ops::Target target_for(const ir::Node& node, ops::Target target) {
  if (!node.annotation) return target;
  const bool is_cell = node.as<ops::FusedCell>() != nullptr;
  const std::string& name =
      is_cell ? node.annotation->recurrent_precision : node.annotation->precision;
  target.precision = kernels::precision_named(name).value_or(target.precision);
  return target;
}

}  // namespace

FlatOp compile_node(const ir::Graph& graph, const ir::Node& node, const ops::Target& target,
                    const Preferences& preferences) {
  FlatOp op{.label = node.label, .kernel = {}, .annotation = node.annotation};
  const auto add_net = [&](std::shared_ptr<const ir::StepNet> net) {
    op.nets.push_back(std::make_shared<const Program>(std::move(net), target, preferences));
  };
  if (auto net = std::dynamic_pointer_cast<const ir::StepNet>(node.operation)) {
    add_net(std::move(net));
  } else if (const auto* branches = node.as<ir::Branches>()) {
    add_net(std::make_shared<ir::StepNet>(single_step(branches->if_true)));
    add_net(std::make_shared<ir::StepNet>(single_step(branches->if_false)));
  }
  try {
    op.kernel = op.nets.empty()
                    ? node.as<ops::Primitive>()->compile({graph, node}, target_for(node, target))
                    : kernel_for(op.nets);
  } catch (const std::exception&) {
    throw current_error(node.label);
  }
  return op;
}

}  // namespace rondel::runtime
