#include "cuda/layers.h"

#include <algorithm>
#include <limits>

#include "base/integers.h"
#include "sched/hazards.h"

namespace rondel::cuda {

StageGraph::StageGraph(const sched::NetSpec& net) {
  const std::vector<sched::RNNNetOperator> operators = sched::analyse_hazards(net);
  stages = sched::find_stages(net, operators);
  parents.resize(stages.size());
  std::vector<int> stage_of(operators.size());
  for (int stage = 0; stage < std::ssize(stages); ++stage) {
    sched::Stage& own = stages[stage];
    own.for_each_operator([&](int op) { stage_of[op] = stage; });
    // Whatever reads a long history follows itself on the CPU. Here only a true cycle must.
    own.recurrent = !own.links.empty() && !own.ops.empty();
  }
  for (const sched::RNNNetOperator& op : operators) {
    for (const sched::Edge& parent : op.parents) {
      if (stage_of[parent.op] != stage_of[op.order])
        parents[stage_of[op.order]].push_back(stage_of[parent.op]);
    }
  }
}

std::vector<std::vector<sched::Stage>> find_layers(const sched::NetSpec& net) {
  constexpr int kNone = std::numeric_limits<int>::max();
  StageGraph graph(net);
  std::vector<int> layer_of;
  layer_of.reserve(graph.stages.size());
  int recurrences = 0;
  for (const sched::Stage& stage : graph.stages)
    layer_of.push_back(stage.recurrent ? recurrences++ : kNone);
  for (Index stage = std::ssize(layer_of) - 1; stage >= 0; --stage) {
    for (const int parent : graph.parents[stage])
      layer_of[parent] = std::min(layer_of[parent], layer_of[stage]);
  }
  std::vector<std::vector<sched::Stage>> layers(std::max(recurrences, 1));
  for (std::size_t stage = 0; stage < layer_of.size(); ++stage) {
    int& layer = layer_of[stage];
    if (layer == kNone) {
      layer = 0;
      for (const int parent : graph.parents[stage]) layer = std::max(layer, layer_of[parent]);
    }
    layers[layer].push_back(std::move(graph.stages[stage]));
  }
  return layers;
}

}  // namespace rondel::cuda
