#pragma once

#include <string>
#include <vector>

#include "ir/model.h"

namespace rondel::model {

// The weights that are trained where none is named, sorted. A file does not say which of its
// tensors were parameters, so this goes by what each one is used for. docs/gradients.md has the
// rules.
[[nodiscard]] std::vector<std::string> trainable_weights(const ir::Model& model);

}  // namespace rondel::model
