#include "primitives/prepacked.h"

#include "primitives/cost.h"
#include "sched/gang.h"

namespace rondel::ops {

Kernel Pack::compile(const Signature& node, const Target& target) const {
  const Index panel = target.kernels.panel();
  const Index panels = ceil_div(layout_.columns, panel);
  const double step_ns = cost::map_ns(node.out().elements(), 12);
  const auto run = [=, layout = layout_, &table = target.kernels](const Call& call, Index step) {
    const int parts = cost::parts_for(step_ns, std::min<Index>(call.threads, panels));
    sched::run_parts(parts, [&](int part) {
      kernels::pack_columns(call.in<float>(0, step), layout, table,
                            share_of(layout.columns, part, parts, panel), call.out<float>(0, step));
    });
  };
  return {.run = each_step(run), .step_ns = step_ns, .max_parts = panels};
}

Kernel Prepacked::compile(const Signature& node, const Target& target) const {
  ir::Graph before;
  ir::Node original;
  for (int i = 0; i < node.inputs(); ++i) {
    const Tensor* tensor = node.constant(i);
    original.inputs.push_back(tensor != nullptr ? before.add_constant(*tensor)
                                                : before.add_value(node.in(i)));
  }
  for (std::size_t i = 0; i < inputs.size(); ++i)
    original.inputs[inputs[i]] = before.add_value(types[i]);
  for (std::size_t i = 0; i < outputs; ++i)
    original.outputs.push_back(before.add_value(node.out(static_cast<int>(i))));
  return primitive->compile({before, original, inputs}, target);
}

}  // namespace rondel::ops
