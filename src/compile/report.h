#pragma once

#include "compile/program.h"
#include "rondel/plan_report.h"

namespace rondel::runtime {

// The program's own descriptors and chains, and those of the programs inside it.
[[nodiscard]] PlanReport report_on(const Program& program);

}  // namespace rondel::runtime
