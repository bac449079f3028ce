// Which of a model's matrices calibration may narrow.
#pragma once

#include <vector>

#include "ir/model.h"
#include "rondel/calibration.h"

namespace rondel::model {

// The large float32 matrices, at any depth, of a model whose constants have been folded. One that
// must stay in float32, whatever its error on the samples, has its reason set.
[[nodiscard]] std::vector<CalibratedMatrix> find_matrices(const ir::Model& prepared);

}  // namespace rondel::model
