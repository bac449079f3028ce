#pragma once

#include "rondel/limits.h"

namespace rondel_onnx {
class ModelProto;
}

namespace rondel::onnx {

// Replaces each call of one of the model's own functions, at any depth, by the function's nodes.
// Throws Error, naming the call, for recursion or an expansion that is over a limit.
void expand_functions(rondel_onnx::ModelProto& model, const Limits& limits);

}  // namespace rondel::onnx
