#include "compile/fuse_projections.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

namespace rondel::runtime {

void fuse_projections(FlatNet& net) {
  const auto can_absorb = [](const FlatOp& op) { return op.kernel.absorb != nullptr; };
  if (std::ranges::none_of(net.ops, can_absorb)) return;
  std::vector<int> readers(net.buffers.size());
  std::vector<FlatOp*> products(net.buffers.size());
  for (FlatOp& op : net.ops) {
    for (const Place& input : op.inputs) ++readers[input.buffer];
    if (op.kernel.product) products[op.outputs[0].buffer] = &op;
  }
  for (FlatOp& cell : net.ops) {
    if (!can_absorb(cell)) continue;
    const int buffer = cell.inputs[0].buffer;
    FlatOp* product = products[buffer];
    if (product == nullptr || readers[buffer] != 1 ||
        net.buffers[buffer].kind != Buffer::Kind::kTemporary) {
      continue;
    }
    std::optional<ops::Kernel> both = cell.kernel.absorb(product->kernel);
    if (!both) continue;
    cell.kernel = std::move(*both);
    cell.inputs[0] = product->inputs[0];
    cell.node = nullptr;  // That alone would compile to the cell without its projection.
    cell.symbols |= product->symbols;
    product->outputs.clear();
  }
  std::erase_if(net.ops, [](const FlatOp& op) { return op.kernel.product && op.outputs.empty(); });
}

}  // namespace rondel::runtime
