// The executors' property test: on any net, every way of running gives the serial executor's bits.
// Rows are plain memory, so under ThreadSanitizer a missing edge is also a reported race.
#include <gtest/gtest.h>

#include <random>
#include <thread>

#include "asio.h"
#include "sched/serial_executor.h"
#include "sched/threaded_executor.h"

namespace rondel::sched {
namespace {

using Word = std::uint64_t;

Word mix(Word hash, Word value) {
  hash = (hash ^ value) * 0x9E3779B97F4A7C15;
  return hash ^ hash >> 29;
}

// Accesses reach from kBack steps back to one ahead.
constexpr int kBack = 3;
constexpr int kSpan = kBack + 2;

struct RandomNet {
  NetSpec spec;
  std::vector<bool> is_ring;
  std::vector<int> link_used;  // For each operator, the link through whose view it reads, or -1.
};

class NetMaker {
 public:
  explicit NetMaker(std::mt19937& rng) : rng_(rng), data_buffers_(pick(1, 9)), links_(pick(0, 3)) {
    const int shared_in_ten = pick(0, 3);
    for (int i = 0; i < data_buffers_; ++i) {
      net_.spec.buffers.push_back(pick(0, 9) < shared_in_ten ? Storage::kShared
                                                             : Storage::kPerStep);
      net_.is_ring.push_back(net_.spec.buffers[i] == Storage::kPerStep && pick(0, 1) == 0);
    }
    for (int i = 0; i < links_; ++i)
      add({.reads = {access(-kBack)}, .writes = {{own_buffer()}}, .is_link = true}, -1);
    // A ring's row must be written before it is read, or it would show what an old step left.
    for (int i = 0; i < data_buffers_; ++i) {
      if (net_.is_ring[i]) add({.writes = {{i, 1}}}, -1);
    }
    for (int i = pick(0, 10); i > 0; --i) add_operator();
  }

  RandomNet take() && { return std::move(net_); }

 private:
  int pick(int low, int high) { return std::uniform_int_distribution(low, high)(rng_); }

  Access access(int lowest) {
    const int offset = pick(0, 1) == 0 ? 0 : pick(lowest, 1);
    return {pick(0, data_buffers_ - 1), offset, pick(0, 3) == 0 ? pick(1, 2 - offset) : 1};
  }

  int own_buffer() {
    net_.spec.buffers.push_back(Storage::kPerStep);
    net_.is_ring.push_back(false);
    return static_cast<int>(net_.is_ring.size()) - 1;
  }

  void add(const OperatorSpec& op, int link) {
    net_.spec.operators.push_back(op);
    net_.link_used.push_back(link);
  }

  void add_operator() {
    OperatorSpec op{.reads_timestep = pick(0, 3) == 0,
                    .is_sequential = pick(0, 1) == 0,
                    .cost_ns = pick(1, 10) * 1.0};
    for (int i = pick(0, 2); i > 0; --i) op.reads.push_back(access(-kBack));
    for (int i = pick(0, 2); i > 0; --i) op.writes.push_back(access(-1));
    if (!op.reads.empty() && pick(0, 3) == 0) op.writes.push_back(op.reads[0]);  // In place.
    op.writes.push_back({own_buffer()});  // A record of all that it saw, at every step.
    const int link = pick(-2, links_ - 1);
    if (link >= 0) {
      op.reads.push_back(net_.spec.operators[link].reads[0]);
      op.reads.push_back(net_.spec.operators[link].writes[0]);
    }
    add(op, std::max(link, -1));
  }

  std::mt19937& rng_;
  int data_buffers_;
  int links_;
  RandomNet net_;
};

class HashingRunner final : public OperatorRunner {
 public:
  // Rings have `ring_rows` rows.
  HashingRunner(const RandomNet& net, Index steps, Index ring_rows, bool jitter)
      : net_(net), jitter_(jitter) {
    for (std::size_t i = 0; i < net.is_ring.size(); ++i) {
      const Index rows = net.is_ring[i] ? ring_rows : steps + kSpan;
      rows_.emplace_back(net.spec.buffers[i] == Storage::kShared ? 1 : rows, i + 1);
    }
  }

  void run(const OpTask& task) const override {
    // Unless it is sequential, an operator may take a block's steps in any order.
    const bool in_order = net_.spec.operators[task.op].is_sequential;
    for (int i = 0; i < task.count; ++i) {
      const int step = in_order ? i : task.count - 1 - i;
      run_step(task.op, task.position() + step,
               task.timestep + Index{step} * static_cast<int>(task.direction));
    }
  }

  void start(const OpTask& task, const Completion& done) const override {
    static boost::asio::thread_pool elsewhere(2);
    boost::asio::post(elsewhere, [this, task, done] {
      run(task);
      done(nullptr);
    });
  }

  [[nodiscard]] std::vector<std::vector<Word>> results() const {
    std::vector<std::vector<Word>> kept;
    for (std::size_t i = 0; i < rows_.size(); ++i) {
      if (!net_.is_ring[i]) kept.push_back(rows_[i]);
    }
    return kept;
  }

 private:
  Word& row(int buffer, Index index) const {
    return rows_[buffer][(index + kBack) % std::ssize(rows_[buffer])];
  }

  void run_step(int index, Index position, Index timestep) const {
    const OperatorSpec& op = net_.spec.operators[index];
    if (op.is_link) {  // Its view is the number of the row that it points at.
      row(op.writes[0].buffer, position) = position + op.reads[0].offset + kBack;
      return;
    }
    Word hash = mix(index, op.reads_timestep ? timestep : 0);
    for (const Access& read : op.reads) {
      for (int i = 0; i < read.window; ++i)
        hash = mix(hash, row(read.buffer, position + read.offset + i));
    }
    if (const int link = net_.link_used[index]; link >= 0) {
      const OperatorSpec& bound = net_.spec.operators[link];
      hash = mix(hash, row(bound.reads[0].buffer,
                           static_cast<Index>(row(bound.writes[0].buffer, position)) - kBack));
    }
    if (jitter_ && mix(hash, position) % 64 == 0) std::this_thread::yield();
    for (const Access& write : op.writes) {
      for (int i = 0; i < write.window; ++i)
        row(write.buffer, position + write.offset + i) = hash = mix(hash, 1);
    }
  }

  const RandomNet& net_;
  bool jitter_;
  mutable std::vector<std::vector<Word>> rows_;
};

TEST(RandomNets, EveryExecutorGivesTheSerialBits) {
  for (unsigned seed = 0; seed < 400; ++seed) {
    std::mt19937 rng(seed);
    const auto pick = [&](int low, int high) {
      return std::uniform_int_distribution(low, high)(rng);
    };
    const RandomNet net = NetMaker(rng).take();
    const Index steps = seed % 4 == 0 ? seed / 4 % 5 : pick(5, 400);
    const Direction direction = pick(0, 1) == 0 ? Direction::kForward : Direction::kBackward;
    // The reference has no rings, so it also shows that they are long enough.
    const HashingRunner reference(net, steps, steps + kSpan, false);
    run_serial({Schedule(net.spec, {}), reference, steps, direction});

    for (const int threads : {0, 1, 2, 3, 8}) {  // 0 stands for run_blocks().
      NetSpec spec = net.spec;
      const bool with_async = pick(0, 4) == 0;
      for (OperatorSpec& op : spec.operators)
        op.is_async = with_async && !op.is_link && pick(0, 2) == 0;
      const auto partition = static_cast<Partition>(pick(0, 3) % 3);
      Schedule schedule(spec, {partition, pick(0, 1) * 8.0, pick(0, 1) == 0, pick(0, 9) == 0});
      schedule.set_window(std::min(pick(1, 9), schedule.longest_block()), pick(1, 6));
      const HashingRunner runner(net, steps, schedule.ring_rows(kSpan), threads > 1);
      const sched::Run run{schedule, runner, steps, direction};
      threads == 0 ? run_blocks(run) : run_threaded(run, threads);
      ASSERT_TRUE(runner.results() == reference.results())
          << "seed " << seed << ", " << threads << " threads";
    }
  }
}

}  // namespace
}  // namespace rondel::sched
