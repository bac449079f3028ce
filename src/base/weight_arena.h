// Memory for weights that are about to be written. Page faults cost more than copying does, so it
// comes in huge pages, where the system has them.
#pragma once

#include <cstddef>
#include <memory>

#include "rondel/tensor.h"

namespace rondel {

// For one thread at a time. Its tensors outlive it, and each gives its pages back when it is freed.
class WeightArena {
 public:
  WeightArena() = default;
  WeightArena(const WeightArena&) = delete;
  WeightArena& operator=(const WeightArena&) = delete;
  ~WeightArena() { trim(); }

  // The elements are unset. Throws Error when memory runs out.
  [[nodiscard]] Tensor allocate(DType dtype, Shape shape);

  // Gives back what is left of the last huge page. Call it when no more tensors are expected.
  void trim() noexcept;

 private:
  std::shared_ptr<std::byte> region_;
  std::size_t region_bytes_ = 0;
  std::size_t used_bytes_ = 0;
  std::size_t asked_bytes_ = 0;  // Since the last trim() from outside.
};

}  // namespace rondel
