#include "primitives/count_up.h"

#include "primitives/cost.h"

namespace rondel::ops {
namespace {

// 0, 1, 2 and so on. It ignores its input, which is there so that a short one is folded.
Kernel compile_count(const Signature& node, const Target& /*target*/) {
  const Index count = node.out().elements();
  return {.run = each_step([count](const Call& call, Index step) {
            for (Index i = 0; i < count; ++i) call.out<Index>(0, step)[i] = i;
          }),
          .step_ns = cost::map_ns(count)};
}

}  // namespace

ValueId count_up(Builder& b, const Dim& count) {
  return b.emit(OpaquePrimitive(compile_count), {b.scalar(0)}, {DType::kInt64, {count}});
}

}  // namespace rondel::ops
