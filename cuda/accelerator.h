#pragma once

#include <memory>

#include "compile/accelerator.h"
#include "rondel/options.h"

namespace rondel::cuda {

// Null unless the options name a CUDA device. Throws Error if that device cannot be used.
[[nodiscard]] std::shared_ptr<const runtime::Accelerator> open_accelerator(
    const SessionOptions& options);

}  // namespace rondel::cuda
