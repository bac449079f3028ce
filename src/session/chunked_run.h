// A long call of a causal model, as the pushes of a stream. Its working memory is then a chunk's.
#pragma once

#include "session/engine.h"

namespace rondel::runtime {

// Runs the plan on the workspace's arguments and results, or gives the same results chunk by chunk.
void run_in_bounded_memory(const Engine& engine, const Plan& plan, Workspace& workspace,
                           const ops::RunContext* context);

}  // namespace rondel::runtime
