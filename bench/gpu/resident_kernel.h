// A whole stack of LSTM or GRU layers in one launch, with the weights in registers. nvcc compiles
// this for the GPU, and the C++ compiler for threads that stand in for the GPU's.
//
// A stage is the input projection or the recurrence of one layer in one direction. A task is as
// many of a stage's units as one thread block has registers for. Tasks hand each other words of a
// value and the call's tag, in buffers for the whole sequence. A word is written once in a call and
// carries its own proof of being new, so no fence and no barrier across the grid is needed.
//
// Block b runs tasks b, b + blocks and so on. That cannot deadlock, since all blocks are resident,
// tasks are listed in the order of their stages, and no stage has more tasks than there are blocks.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

#ifdef __CUDACC__
#define RONDEL_RESIDENT_CODE __device__ __forceinline__
#define RONDEL_UNROLL _Pragma("unroll")
#else
#define RONDEL_RESIDENT_CODE inline
#define RONDEL_UNROLL
#endif

namespace rondel::gpu_bench {

inline constexpr int kWarpThreads = 32;
inline constexpr int kMaxBlockThreads = 256;
inline constexpr int kMaxGates = 4;
inline constexpr int kMaxBatch = 8;
// A team of lanes shares one unit. Each lane holds this many quads of each of its gates' weights.
inline constexpr int kLaneQuads = 8;
inline constexpr int kLaneDepth = 4 * kLaneQuads;
// A thread fetches at most this many elements of a step's vector.
inline constexpr int kThreadFetches = 4;

struct alignas(16) Quad {
  float at[4];
};

using Word = std::uint64_t;  // A tag in the high half, and a float in the low one.

// An item is one row of the batch at one step. Sequences are [items, width].
struct Task {
  const Quad* weights;  // [gates, kLaneQuads, the block's threads]
  const Quad* bias;     // [the block's threads]
  int depth;
  int lanes;  // In a team: a power of two, with lanes · kLaneDepth at least the depth.
  int first_unit;
  int end_unit;
  bool is_reversed;
  const Word* source;  // What the weights multiply. Null for the call's input.
  int source_width;
  const Word* projection;  // For a recurrence: [items, gates, hidden]. Null for a projection.
  Word* target;
  int target_width;
  int state_offset;   // Of a recurrence in the table of states.
  int output_offset;  // Of its units in a row of the call's output, or -1 below the last layer.
};

struct Call {
  const Task* tasks;
  int task_count;
  int gates;
  int hidden;
  int steps;
  int batch;
  const float* input;
  float* output;
  // [recurrences, batch, 2, hidden]. They are two tables, since one block may finish before another
  // has read its initial state.
  const float* initial_states;  // Null for zeros.
  float* final_states;
  std::uint32_t tag;  // No earlier call on these buffers had it.
  std::int64_t max_polls;
  Word* timed_out;  // Gets the tag if a thread gives up waiting.
};

struct SharedMemory {
  // Items take turns with the two vectors, so one barrier for each item is enough.
  Quad vectors[2][kWarpThreads * kLaneQuads];
  // Only the first lane of each team touches its entries.
  float hidden[kMaxBatch][kMaxBlockThreads];
  float cell[kMaxBatch][kMaxBlockThreads];
};

// A Thread has index(), block_threads(), block(), blocks(), sync_block(), exchange(quad, distance),
// rejoin_warp(), pause(polls), and load(word) and store(word, value), which are relaxed atomics.
template <int kGates, class Thread>
class TaskRunner {
 public:
  RONDEL_RESIDENT_CODE TaskRunner(const Call& call, const Task& task, Thread& thread,
                                  SharedMemory& shared)
      : call_(call),
        task_(task),
        thread_(thread),
        shared_(shared),
        team_(thread.index() / task.lanes),
        lane_(thread.index() % task.lanes),
        unit_(task.first_unit + team_),
        owns_unit_(lane_ == 0 && unit_ < task.end_unit),
        is_recurrence_(task.projection != nullptr) {}

  RONDEL_RESIDENT_CODE void run() {
    load_weights();
    if (is_recurrence_ && owns_unit_) load_states();
    const int warp_start = thread_.index() / kWarpThreads * kWarpThreads;
    const bool warp_has_units = task_.first_unit + warp_start / task_.lanes < task_.end_unit;

    // Words are asked for a product ahead of their use, which hides the trip to L2 if they are in.
    Word fetched[kThreadFetches];
    Position next{0, 0};
    RONDEL_UNROLL
    for (int i = 0; i < kThreadFetches; ++i) fetched[i] = fetch(next, i);
    for (int turn = 0; next.step < call_.steps; turn ^= 1) {
      const Position now = next;
      next =
          now.row + 1 < call_.batch ? Position{now.step, now.row + 1} : Position{now.step + 1, 0};
      Word projected[kGates];
      RONDEL_UNROLL
      for (int gate = 0; gate < kGates; ++gate) projected[gate] = fetch_projection(now, gate);

      await(fetched, [&](int i) { return fetch(now, i); });
      fill_vector(shared_.vectors[turn], fetched, now.row);
      thread_.sync_block();
      RONDEL_UNROLL
      for (int i = 0; i < kThreadFetches; ++i) fetched[i] = fetch(next, i);

      if (!warp_has_units) continue;
      const Quad sums = multiply(shared_.vectors[turn]);
      if (owns_unit_ && is_recurrence_) {
        await(projected, [&](int gate) { return fetch_projection(now, gate); });
        finish_cell(now, projected, sums);
      } else if (owns_unit_) {
        Word* target = task_.target + item_at(now) * task_.target_width + unit_;
        RONDEL_UNROLL
        for (int gate = 0; gate < kGates; ++gate)
          thread_.store(target + gate * call_.hidden, tagged(sums.at[gate]));
      }
      // Lanes that ran ahead to poll would take turns with those that still compute the gates.
      thread_.rejoin_warp();
    }
    if (is_recurrence_ && owns_unit_) store_states();
    thread_.sync_block();  // The next task starts with the first vector again.
  }

 private:
  struct Position {
    int step;  // In the order in which this stage takes them.
    int row;
  };

  RONDEL_RESIDENT_CODE Word tagged(float value) const {
    std::uint32_t bits = 0;
    memcpy(&bits, &value, sizeof(bits));
    return Word{call_.tag} << 32 | bits;
  }

  RONDEL_RESIDENT_CODE static float value_of(Word word) {
    const auto bits = static_cast<std::uint32_t>(word);
    float value = 0;
    memcpy(&value, &bits, sizeof(value));
    return value;
  }

  RONDEL_RESIDENT_CODE bool is_new(Word word) const { return word >> 32 == call_.tag; }

  RONDEL_RESIDENT_CODE static float sigmoid(float x) { return 1 / (1 + expf(-x)); }

  RONDEL_RESIDENT_CODE std::int64_t item_at(Position at) const {
    const std::int64_t time = task_.is_reversed ? call_.steps - 1 - at.step : at.step;
    return time * call_.batch + at.row;
  }

  RONDEL_RESIDENT_CODE int state_at(int row, int unit) const {
    return task_.state_offset + row * 2 * call_.hidden + unit;
  }

  RONDEL_RESIDENT_CODE float initial_state(int index) const {
    return call_.initial_states == nullptr ? 0 : call_.initial_states[index];
  }

  // A recurrence's own units never leave the block on their way to its next step.
  RONDEL_RESIDENT_CODE bool is_own(int element) const {
    return is_recurrence_ && element >= task_.first_unit && element < task_.end_unit;
  }

  RONDEL_RESIDENT_CODE int fetched_element(int i) const {
    return i * thread_.block_threads() + thread_.index();
  }

  RONDEL_RESIDENT_CODE Word fetch(Position at, int i) const {
    const int element = fetched_element(i);
    if (element >= task_.depth || is_own(element) || at.step == call_.steps) return tagged(0);
    if (is_recurrence_ && at.step == 0) return tagged(initial_state(state_at(at.row, element)));
    const Position from{is_recurrence_ ? at.step - 1 : at.step, at.row};
    const std::int64_t index = item_at(from) * task_.source_width + element;
    if (task_.source == nullptr) return tagged(call_.input[index]);
    return thread_.load(task_.source + index);
  }

  RONDEL_RESIDENT_CODE Word fetch_projection(Position at, int gate) const {
    if (!is_recurrence_ || !owns_unit_) return 0;
    return thread_.load(task_.projection + (item_at(at) * kGates + gate) * call_.hidden + unit_);
  }

  // A thread that has given up goes on with what it has, so that every barrier is still reached.
  template <int kCount, class Fetch>
  RONDEL_RESIDENT_CODE void await(Word (&words)[kCount], const Fetch& fetch_again) {
    for (std::int64_t polls = 0; !has_given_up_; ++polls) {
      bool are_new = true;
      RONDEL_UNROLL
      for (int i = 0; i < kCount; ++i) are_new &= is_new(words[i]);
      if (are_new) return;
      if (polls == call_.max_polls) {
        thread_.store(call_.timed_out, call_.tag);
        has_given_up_ = true;
      }
      thread_.pause(polls);
      RONDEL_UNROLL
      for (int i = 0; i < kCount; ++i) {
        if (!is_new(words[i])) words[i] = fetch_again(i);
      }
    }
  }

  RONDEL_RESIDENT_CODE void fill_vector(Quad* vector, const Word (&fetched)[kThreadFetches],
                                        int row) const {
    RONDEL_UNROLL
    for (int i = 0; i < kThreadFetches; ++i) {
      const int element = fetched_element(i);
      if (element < task_.lanes * kLaneDepth && !is_own(element))
        vector[element / 4].at[element % 4] = value_of(fetched[i]);
    }
    if (is_recurrence_ && owns_unit_) vector[unit_ / 4].at[unit_ % 4] = shared_.hidden[row][team_];
  }

  RONDEL_RESIDENT_CODE void load_weights() {
    RONDEL_UNROLL
    for (int i = 0; i < kGates * kLaneQuads; ++i) {
      weights_[i / kLaneQuads][i % kLaneQuads] =
          task_.weights[i * thread_.block_threads() + thread_.index()];
    }
    bias_ = task_.bias[thread_.index()];
  }

  // A team's lanes read neighbouring quads, and all teams the same ones, so no bank conflicts.
  RONDEL_RESIDENT_CODE Quad multiply(const Quad* vector) const {
    Quad sums = bias_;
    RONDEL_UNROLL
    for (int quad = 0; quad < kLaneQuads; ++quad) {
      const Quad x = vector[quad * task_.lanes + lane_];
      RONDEL_UNROLL
      for (int i = 0; i < 4; ++i) {
        RONDEL_UNROLL
        for (int gate = 0; gate < kGates; ++gate)
          sums.at[gate] += weights_[gate][quad].at[i] * x.at[i];
      }
    }
    for (int distance = task_.lanes / 2; distance > 0; distance /= 2) {
      const Quad other = thread_.exchange(sums, distance);
      RONDEL_UNROLL
      for (int gate = 0; gate < kGates; ++gate) sums.at[gate] += other.at[gate];
    }
    return sums;
  }

  RONDEL_RESIDENT_CODE void finish_cell(Position at, const Word (&projected)[kGates],
                                        const Quad& sums) const {
    const auto sum = [&](int gate) { return value_of(projected[gate]) + sums.at[gate]; };
    float h = 0;
    if constexpr (kGates == 4) {
      float& c = shared_.cell[at.row][team_];
      c = sigmoid(sum(1)) * c + sigmoid(sum(0)) * tanhf(sum(2));
      h = sigmoid(sum(3)) * tanhf(c);
    } else {
      const float candidate = tanhf(value_of(projected[2]) + sigmoid(sum(0)) * sums.at[2]);
      h = candidate + sigmoid(sum(1)) * (shared_.hidden[at.row][team_] - candidate);
    }
    const std::int64_t index = item_at(at) * task_.target_width + unit_;
    thread_.store(task_.target + index, tagged(h));
    shared_.hidden[at.row][team_] = h;
    if (task_.output_offset >= 0) call_.output[index + task_.output_offset] = h;
  }

  RONDEL_RESIDENT_CODE void load_states() const {
    for (int row = 0; row < call_.batch; ++row) {
      shared_.hidden[row][team_] = initial_state(state_at(row, unit_));
      shared_.cell[row][team_] = initial_state(state_at(row, unit_) + call_.hidden);
    }
  }

  RONDEL_RESIDENT_CODE void store_states() const {
    for (int row = 0; row < call_.batch; ++row) {
      call_.final_states[state_at(row, unit_)] = shared_.hidden[row][team_];
      call_.final_states[state_at(row, unit_) + call_.hidden] = shared_.cell[row][team_];
    }
  }

  const Call& call_;
  const Task task_;
  Thread& thread_;
  SharedMemory& shared_;
  const int team_;
  const int lane_;
  const int unit_;
  const bool owns_unit_;
  const bool is_recurrence_;
  bool has_given_up_ = false;
  Quad weights_[kGates][kLaneQuads];
  Quad bias_;
};

template <int kGates, class Thread>
RONDEL_RESIDENT_CODE void run_resident(const Call& call, Thread& thread, SharedMemory& shared) {
  for (int task = thread.block(); task < call.task_count; task += thread.blocks())
    TaskRunner<kGates, Thread>(call, call.tasks[task], thread, shared).run();
}

}  // namespace rondel::gpu_bench
