#include "graph/test_graphs.h"

#include <algorithm>
#include <map>
#include <set>
#include <sstream>

namespace rondel {

TestGraph parse_graph(std::string_view text) {
  TestGraph result;
  std::map<std::string, TensorId> latest;
  std::istringstream operators{std::string(text)};
  for (std::string line; std::getline(operators, line, ';');) {
    result.supported.push_back(std::erase(line, '!') == 0);
    OperatorPack pack;
    bool writing = false;
    std::istringstream words(line);
    for (std::string word; words >> word;) {
      writing |= word == ">";
      if (word == ">") continue;
      if (writing || !latest.contains(word)) {
        latest[word] = result.graph.add_tensor();
        result.names.push_back(word);
      }
      (writing ? pack.outputs : pack.inputs).push_back(latest[word]);
    }
    result.graph.add_operator(pack.inputs, pack.outputs);
  }
  return result;
}

DependencyGraph random_graph(std::mt19937& rng) {
  const auto pick = [&](int low, int high) {
    return std::uniform_int_distribution(low, high)(rng);
  };
  int tensors = 2;
  std::vector<OperatorPack> packs(pick(0, 30));
  for (OperatorPack& pack : packs) {
    for (int i = pick(0, 3); i > 0; --i)
      pack.inputs.push_back(pick(std::max(0, tensors - pick(1, 12)), tensors - 1));
    for (int i = pick(1, 2); i > 0; --i) pack.outputs.push_back(tensors++);
  }
  std::ranges::shuffle(packs, rng);
  return {tensors, packs};
}

bool is_valid_order(const DependencyGraph& graph, const std::vector<OperatorId>& order) {
  std::set<OperatorId> done;
  for (const OperatorId op : order) {
    const auto is_done = [&](OperatorId other) { return done.contains(other); };
    if (!std::ranges::all_of(graph.predecessors(op), is_done) || !done.insert(op).second)
      return false;
  }
  return done.size() == graph.operators().size();
}

}  // namespace rondel
