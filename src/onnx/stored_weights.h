// The float tensors that a file stores, and the names by which they are weights.
#pragma once

#include <string>
#include <variant>

#include "base/function_ref.h"

namespace rondel_onnx {
class AttributeProto;
class ModelProto;
class SparseTensorProto;
class TensorProto;
}  // namespace rondel_onnx

namespace rondel::onnx {

// An initializer, a Constant's attribute, or an attribute that is passed to a function.
using StoredWeight = std::variant<rondel_onnx::TensorProto*, rondel_onnx::SparseTensorProto*,
                                  rondel_onnx::AttributeProto*>;
using WeightVisitor = FunctionRef<void(const std::string& name, StoredWeight, bool is_renamed)>;

// A weight has its value's name, after "FUNCTION/" if it lies in a function. Where that is taken,
// as when two branches use one name, "#2", "#3" and so on follow it.
void visit_weights(rondel_onnx::ModelProto& model, WeightVisitor visit);

// Writes its name into the doc string of each weight that is renamed, where it lasts through the
// expansion of functions. Returns whether that changed the model.
[[nodiscard]] bool tag_renamed_weights(rondel_onnx::ModelProto& model);
// The name in such a doc string, or else `own`.
[[nodiscard]] std::string tagged_name(const std::string& doc_string, const std::string& own);

}  // namespace rondel::onnx
