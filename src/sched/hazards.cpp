#include "sched/hazards.h"

#include <algorithm>
#include <optional>

#include "base/fail.h"

namespace rondel::sched {
namespace {

// One use of one row. The sort order is the order in which a serial run makes them.
struct Touch {
  int step = 0;
  int op = 0;
  bool writes = false;

  // NOLINTNEXTLINE(modernize-use-nullptr): as for Edge.
  auto operator<=>(const Touch&) const = default;
};

// All rows of a buffer have the same history, shifted in time, so that of row 0 stands for all.
// A shared row's history repeats, and two steps show every pair of neighbours in it.
std::vector<std::vector<Touch>> row_histories(const NetSpec& net) {
  std::vector<std::vector<Touch>> histories(net.buffers.size());
  const auto record = [&](int op, const Access& access, bool writes) {
    if (access.buffer < 0 || access.buffer >= std::ssize(net.buffers) || access.window < 1) {
      fail(ErrorCode::kInvalidArgument,
           "{}: expected a buffer below {} and a positive window, got buffer {} and window {}",
           net.operators[op].name, net.buffers.size(), access.buffer, access.window);
    }
    std::vector<Touch>& history = histories[access.buffer];
    if (net.buffers[access.buffer] == Storage::kShared) {
      history.insert(history.end(), {{0, op, writes}, {1, op, writes}});
      return;
    }
    for (int row = 0; row < access.window; ++row) {
      history.push_back({-(access.offset + row), op, writes});
    }
  };
  for (int op = 0; op < std::ssize(net.operators); ++op) {
    for (const Access& access : net.operators[op].reads) record(op, access, false);
    for (const Access& access : net.operators[op].writes) record(op, access, true);
  }
  for (std::vector<Touch>& history : histories) std::ranges::sort(history);
  return histories;
}

void order(const Touch& earlier, const Touch& later, std::vector<RNNNetOperator>& operators) {
  const int distance = later.step - earlier.step;
  if (distance == 0 && earlier.op == later.op) return;
  std::vector<Edge>& parents = operators[later.op].parents;
  parents.push_back({distance > 0, earlier.op});
  // An edge spans one step at most. The later operator's own steps, kept in order, span the rest.
  if (distance > 1) parents.push_back({true, later.op});
}

}  // namespace

std::vector<RNNNetOperator> analyse_hazards(const NetSpec& net) {
  std::vector<RNNNetOperator> operators(net.operators.size());
  for (const std::vector<Touch>& history : row_histories(net)) {
    std::optional<Touch> writer;
    std::vector<Touch> readers;  // Since `writer`.
    for (const Touch& touch : history) {
      if (writer) order(*writer, touch, operators);
      if (touch.writes) {
        for (const Touch& reader : readers) order(reader, touch, operators);
        readers.clear();
        writer = touch;
      } else {
        readers.push_back(touch);
      }
    }
  }
  for (std::size_t op = 0; op < operators.size(); ++op) {
    operators[op].link_op = net.operators[op].is_link;
    operators[op].has_timestep = net.operators[op].reads_timestep;
  }
  derive_from_parents(operators);
  return operators;
}

}  // namespace rondel::sched
