#include "primitives/map_run.h"

#include <array>

namespace rondel::ops {

Kernel map_run(std::vector<kernels::MapInstruction> instructions, int inputs, int outputs,
               const kernels::Kernels& kernels) {
  const auto run = [instructions = std::move(instructions), inputs, outputs, &kernels](
                       const Call& call, Index step) {
    std::array<float*, 1 + 3 * kLongestMapRun>
        bases;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    bases[0] = call.scratch_floats();
    for (int i = 0; i < inputs; ++i) bases[1 + i] = const_cast<float*>(call.in<float>(i, step));
    for (int i = 0; i < outputs; ++i) bases[1 + inputs + i] = call.out<float>(i, step);
    kernels.map_run(instructions.data(), std::ssize(instructions), bases.data());
  };
  return {.run = each_step(run), .is_sequential = true};
}

}  // namespace rondel::ops
