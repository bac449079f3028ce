// What `rondel inspect` says about a model before any plan.
#pragma once

#include "rondel/session.h"

namespace rondel::cli {

// Prints the inputs, the outputs, the metadata, the recurrent layers and any missing operators.
void print_model(const Model& model);

// Prints whether the model streams, and how, or else why it does not.
void print_streaming(const Session& session);

}  // namespace rondel::cli
