#pragma once

#include "rondel/plan_report.h"
#include "runtime/program.h"

namespace rondel::runtime {

// The program's own descriptors and chains, and those of the programs inside it.
[[nodiscard]] PlanReport report_on(const Program& program);

}  // namespace rondel::runtime
