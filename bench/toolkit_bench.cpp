// The graph toolkit on 100,000 operators, in the shapes that are hardest for it.
#include <benchmark/benchmark.h>

#include <algorithm>

#include "rondel/cutting.h"
#include "rondel/partition.h"

namespace rondel {
namespace {

constexpr int kOperators = 100000;

// The operators that operator `op` reads. Each writes the tensor of its own number.
using Wiring = std::vector<int> (*)(int op);

std::vector<int> line(int op) { return {op - 1}; }
std::vector<int> diamonds(int op) {
  return op % 3 == 0 ? std::vector{op - 2, op - 1} : std::vector{op - op % 3};
}
// One operator that all read, and one that reads all.
std::vector<int> fan(int op) {
  std::vector<int> sources{0};
  for (int source = 1; op == kOperators - 1 && source < op; ++source) sources.push_back(source);
  return sources;
}

// If it is reversed, every consumer has a lower id than its producer.
DependencyGraph graph_of(Wiring wiring, bool reversed) {
  std::vector<OperatorPack> packs{{0, {}, {0}}};
  for (int op = 1; op < kOperators; ++op) packs.push_back({op, wiring(op), {op}});
  if (reversed) std::ranges::reverse(packs);
  return {kOperators, std::move(packs)};
}

void report_rate(benchmark::State& state) {
  state.counters["operators"] =
      benchmark::Counter(kOperators, benchmark::Counter::kIsIterationInvariantRate);
}

void partition(benchmark::State& state, Wiring wiring, Partition kind) {
  std::vector<OperatorNode> nodes(1);
  for (int op = 1; op < kOperators; ++op) nodes.push_back({wiring(op), 0, op % 7 == 0});
  for ([[maybe_unused]] const auto iteration : state)
    benchmark::DoNotOptimize(partition_graph(nodes, kind));
  report_rate(state);
}

// Every other operator is unsupported, which makes the most groups.
void cut(benchmark::State& state, Wiring wiring, bool reversed) {
  const DependencyGraph graph = graph_of(wiring, reversed);
  for ([[maybe_unused]] const auto iteration : state) {
    benchmark::DoNotOptimize(cut_graph(
        graph, {}, [](OperatorId op) { return op % 2 == 0; }, [](CutGroup&) {}));
  }
  report_rate(state);
}

void reorder(benchmark::State& state, Wiring wiring, bool reversed) {
  const DependencyGraph graph = graph_of(wiring, reversed);
  const std::vector<OperatorId> listed = graph.operators();
  for ([[maybe_unused]] const auto iteration : state)
    benchmark::DoNotOptimize(graph.restore_order(listed));
  report_rate(state);
}

}  // namespace
}  // namespace rondel

int main(int argc, char** argv) {
  using namespace rondel;
  benchmark::Initialize(&argc, argv);
  for (const auto& [shape, wiring] :
       {std::pair<const char*, Wiring>{"line", line}, {"diamonds", diamonds}, {"fan", fan}}) {
    const auto add = [shape = std::string(shape), wiring = wiring](const char* name, auto function,
                                                                   auto argument) {
      benchmark::RegisterBenchmark((name + shape).c_str(), function, wiring, argument)
          ->Unit(benchmark::kMillisecond);
    };
    add("chains/", partition, Partition::kChains);
    add("groups/", partition, Partition::kGroups);
    add("cut/", cut, false);
    add("cut/reversed_", cut, true);
    add("reorder/", reorder, false);
    add("reorder/reversed_", reorder, true);
  }
  benchmark::RunSpecifiedBenchmarks();
}
