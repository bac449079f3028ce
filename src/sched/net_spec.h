// What the scheduler is told about a step net: operators in list order, and the memory they touch.
#pragma once

#include <string>
#include <vector>

namespace rondel::sched {

enum class Storage {
  kShared,   // One row that every step uses.
  kPerStep,  // A row for each step. It may be a ring of Schedule::ring_rows() rows.
};

// At the p-th step of a run, in either direction, this touches `window` rows from row p + offset.
// A shared buffer ignores both.
struct Access {
  int buffer = 0;
  int offset = 0;
  int window = 1;
};

struct OperatorSpec {
  std::string name{};
  std::vector<Access> reads{};
  std::vector<Access> writes{};
  // Only binds a view to rows, so one call before a block of steps serves them all. Whoever uses
  // the view declares the rows behind it too.
  bool is_link = false;
  bool reads_timestep = false;
  // Given several steps, it runs them in order, so it can carry its own recurrence through a block.
  bool is_sequential = false;
  // It is started, and completes later from another thread. A net with one has blocks of one step.
  bool is_async = false;
  double cost_ns = 0;  // Of one step.
};

struct NetSpec {
  std::vector<Storage> buffers;
  std::vector<OperatorSpec> operators;
};

}  // namespace rondel::sched
