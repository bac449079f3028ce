#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "bench/gpu/timing.h"
#include "checks.h"

namespace rondel::cuda {
namespace {

std::vector<TimedShape> shapes_for(bool simulated) {
  std::vector<TimedShape> shapes = timed_shapes();
  for (TimedShape& s : shapes) {
    s.name = s.description();
    if (simulated) s = {s.group, s.cell, s.layers, 8, 3, s.batch, 4, s.directions, s.name};
  }
  return shapes;
}

void time_session(const TimedShape& shape, std::string_view method, const Session& session,
                  const NamedTensors& feeds, bool simulated) {
  gpu_bench::print_median_time(shape.name, method, gpu_bench::kTimingPeriod * (simulated ? 0 : 1),
                               [&] { (void)session.run(feeds); });
}

}  // namespace

void print_shapes(bool simulated) {
  for (const TimedShape& s : shapes_for(simulated)) {
    fmt::print("{}\t{}\t{}\t{}\t{}\t{}\t{}\t{}\t{}\n", s.group, s.name, s.cell, s.layers, s.hidden,
               s.steps, s.batch, s.features, s.directions);
  }
}

void time_device(Checker& checker, bool simulated, const Thresholds& thresholds) {
  const std::pair<const char*, CudaOptions> methods[] = {
      {"rondel", {}},
      {"one stream", {.streams = 1}},
      {"by timestep", {.assignment = StreamAssignment::kByTimestep}}};
  for (const TimedShape& shape : shapes_for(simulated)) {
    const Case c = shape.build();
    const Expectation expected(c);
    for (const auto& [method, options] : methods) {
      const CheckedSession on = checker.open(c.model, options, thresholds);
      if (checker.compare(expected, on, 3))
        time_session(shape, method, on.session, c.feeds, simulated);
    }
  }
}

void time_cpu(bool simulated) {
  for (const TimedShape& shape : shapes_for(simulated)) {
    const Case c = shape.build();
    const int cores = Session(c.model).threads();
    for (int doubled = 1; doubled < 2 * cores; doubled *= 2) {
      const Session session(c.model, {.threads = std::min(doubled, cores)});
      (void)session.run(c.feeds);
      time_session(shape, fmt::format("cpu {}", session.threads()), session, c.feeds, simulated);
    }
  }
}

}  // namespace rondel::cuda
