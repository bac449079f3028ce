#include "sched/test_nets.h"

#include <algorithm>
#include <cctype>
#include <chrono>
#include <map>
#include <sstream>
#include <thread>

namespace rondel::sched {

NetSpec parse_net(std::string_view text) {
  NetSpec net;
  std::map<std::string, int> buffers;
  std::istringstream operators{std::string(text)};
  for (std::string line; std::getline(operators, line, ';');) {
    OperatorSpec op{.name = "operator " + std::to_string(net.operators.size()), .cost_ns = 1};
    std::vector<Access>* list = &op.reads;
    std::istringstream words(line);
    for (std::string word; words >> word;) {
      if (word == ">") {
        list = &op.writes;
        continue;
      }
      const auto [entry, added] = buffers.emplace(word.substr(0, word.find('-')), buffers.size());
      if (added)
        net.buffers.push_back(std::isupper(word[0]) != 0 ? Storage::kShared : Storage::kPerStep);
      list->push_back({entry->second, -static_cast<int>(std::ranges::count(word, '-'))});
    }
    net.operators.push_back(op);
  }
  return net;
}

Schedule finest_schedule(std::string_view text, int window) {
  Schedule schedule(parse_net(text), {Partition::kSingleOperators});
  schedule.set_window(1, window);
  return schedule;
}

bool eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::yield();
  }
  return true;
}

}  // namespace rondel::sched
