// The precisions of nodes, as a file's metadata holds them. A key is "rondel.precision:" or
// "rondel.recurrent_precision:" and then the node's name. Other runtimes pass over them.
#pragma once

#include <string_view>

#include "ir/model.h"

namespace rondel::model {

// Annotates the nodes that the metadata names. A name that no node has is passed over, which leaves
// float32: another tool may have rewritten the graph. Throws Error for an unknown precision.
void apply_stored_precisions(ir::Model& model);

// Makes the metadata say what the annotation does.
void store_precisions(ModelMetadata& metadata, std::string_view node_name,
                      const Annotation& annotation);

// The key of the metadata that says which error the precisions were calibrated to.
inline constexpr const char* kCalibratedErrorKey = "rondel.calibrated_error";
// Takes a calibrated model back to float32. Any other stays as it is.
void forget_calibration(ir::Model& model);

}  // namespace rondel::model
