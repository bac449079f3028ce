// Packing weights that are not constants once a run, rather than in each call of a loop's kernel.
#pragma once

#include "primitives/primitive.h"

namespace rondel::ops {

class Pack final : public Primitive {
 public:
  explicit Pack(const kernels::WeightLayout& layout) : layout_(layout) {}

  [[nodiscard]] Kernel compile(const Signature& node, const Target& target) const override;
  [[nodiscard]] TensorType output_type(const Target& target) const {
    return {DType::kFloat32, {kernels::packed_floats(layout_, target.kernels.panel())}};
  }

 private:
  kernels::WeightLayout layout_;
};

// Another primitive, some of whose inputs come from a Pack.
struct Prepacked final : Primitive {
  [[nodiscard]] Kernel compile(const Signature& node, const Target& target) const override;

  std::shared_ptr<const Primitive> primitive;
  std::vector<int> inputs;
  std::vector<TensorType> types;  // What those had before.
  std::size_t outputs = 0;
};

}  // namespace rondel::ops
