#pragma once

#include "compile/plan.h"
#include "rondel/plan_report.h"

namespace rondel::runtime {

// The plan's own descriptors and chains, and those of the nets inside it.
[[nodiscard]] PlanReport report_on(const Plan& plan);

}  // namespace rondel::runtime
