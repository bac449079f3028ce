#include "sched/threaded_executor.h"

#include <atomic>
#include <deque>
#include <exception>
#include <memory>
#include <optional>

#include "base/fail.h"
#include "sched/backoff.h"
#include "sched/block_ring.h"
#include "sched/pool.h"
#include "sched/sleeper.h"
#include "sched/task_queue.h"

namespace rondel::sched {
namespace {

// One run in progress. No task can be stranded, because whoever queues one looks in every queue
// before it sleeps or leaves; waking others only adds parallelism. Completions, which come from
// outside, are part of the condition of the caller's sleep.
class Wavefront final : public LiveRun {
 public:
  Wavefront(const Run& run, int seats, BlockRing& ring, std::deque<TaskQueue>& queues)
      : run_(run),
        seats_(seats),
        is_crowded_(is_crowd(seats)),
        has_homes_(std::ssize(run.schedule.chains()) <= seats && !is_crowded_),
        ring_(ring),
        queues_(queues),
        completions_([this] { caller_.wake(); }) {
    if (Inspector::installed != nullptr) Inspector::installed->opened(*this);
  }
  Wavefront(const Wavefront&) = delete;
  Wavefront& operator=(const Wavefront&) = delete;
  ~Wavefront() {
    if (Inspector::installed != nullptr) Inspector::installed->closed(*this);
  }

  void run() {
    {
      const auto help = [this](int seat) { work(seat); };
      Crew crew(seats_, help);
      crew_ = &crew;
      ring_.start(run_,
                  [&](TaskId task) { queues_[home_of(task.chain, 0)].push(task_for(task, 0)); });
      crew.recruit();
      work(0);
    }
    if (error_) std::rethrow_exception(error_);
  }

  std::string dump() override {
    const std::vector<RNNNetOperator>& graph = run_.schedule.chain_graph();
    std::string text = fmt::format(
        "a run of {} blocks, {} in flight, on {} seats: {}, the caller {}, {} report waiting\n",
        run_.blocks(), run_.schedule.window_blocks(), seats_, over() ? "over" : "not over",
        caller_.is_asleep() ? "asleep" : "awake", completions_.any() ? "a" : "no");
    for (int seat = 0; seat < seats_; ++seat) {
      text += fmt::format("  queue {}:", seat);
      for (OpTask task; queues_[seat].pop(task);)
        text += fmt::format(" chain {} of block {};", task.op, id_of(task).block);
      text += '\n';
    }
    for (int slot = 0; slot < run_.schedule.ring_slots(); ++slot) {
      text += fmt::format("  counters of slot {}: {} for the block; by chain", slot,
                          ring_.arrivals(slot, static_cast<int>(graph.size())));
      for (const RNNNetOperator& chain : graph)
        text += fmt::format(" {}/{}", ring_.arrivals(slot, chain.order), chain.dynamic_inputs);
      text += '\n';
    }
    return text;
  }

 private:
  // An idle thread leaves another's queue alone for this long, to let its owner come first.
  static constexpr int kStealAfterPolls = 16;
  static constexpr int kNone = -1;

  // With a seat and a core for every chain, a recurrent chain keeps to one, whose cache holds its
  // weights. With fewer, weights are reloaded anyway, and a block stays where its activations are.
  [[nodiscard]] int home_of(int chain, int seat) const noexcept {
    return has_homes_ && run_.schedule.chains()[chain].in_order ? chain : seat;
  }

  [[nodiscard]] OpTask task_for(TaskId task, int seat) const noexcept {
    return run_.task_for(task.chain, task.block, task.slot, seat);
  }

  [[nodiscard]] TaskId id_of(const OpTask& task) const noexcept {
    return {task.position() / run_.schedule.block_steps(), task.op, task.slot};
  }

  // Relaxed: the crew's destructor, not this flag, publishes the results.
  [[nodiscard]] bool over() const noexcept { return over_.load(std::memory_order_relaxed); }

  void end() {
    over_.store(true, std::memory_order_seq_cst);  // Seq_cst: the condition of the caller's sleep.
    caller_.wake();
  }

  void work(int seat) noexcept {
    try {
      for (Backoff backoff(is_crowded_); !over();) {
        if (OpTask task; find(seat, backoff.polls() >= kStealAfterPolls, task)) {
          follow(id_of(task), seat);
          backoff.reset();
        } else if (const auto report = completions_.take()) {
          run_.check(*report);
          follow(release(id_of(report->task), seat), seat);
          backoff.reset();
        } else if (!backoff.exhausted()) {
          backoff.pause();
        } else if (seat == 0) {
          caller_.sleep_unless(
              [&] { return over_.load(std::memory_order_seq_cst) || completions_.any(); });
          backoff.reset();
        } else {
          return;  // To the pool, until the next surplus task recruits again.
        }
      }
    } catch (...) {
      // Relaxed: it only picks the first error, which the crew's destructor publishes.
      if (!failed_.exchange(true, std::memory_order_relaxed)) error_ = std::current_exception();
      end();
    }
  }

  bool find(int seat, bool steal, OpTask& task) noexcept {
    for (int i = 0; i < (steal ? seats_ : 1); ++i) {
      if (queues_[(seat + i) % seats_].pop(task)) return true;
    }
    return false;
  }

  // Runs a task, then one of those that it frees, and so on.
  void follow(TaskId task, int seat) {
    for (; task.chain != kNone && !over(); task = release(task, seat)) {
      racy_point(RacyPoint::kTaskStart);
      if (!run_.run_chain(task_for(task, seat), &completions_)) return;
      racy_point(RacyPoint::kTaskEnd);
    }
  }

  // Returns one of the tasks that a finished one frees, if it can, for this thread. Only the
  // surplus is queued.
  TaskId release(TaskId finished, int seat) {
    TaskId next{.chain = kNone};
    bool queued = false;
    const bool complete = ring_.finish(finished, [&](TaskId freed) {
      const int home = home_of(freed.chain, seat);
      if (next.chain == kNone && home == seat) {
        next = freed;
      } else {
        queues_[home].push(task_for(freed, home));
        queued = true;
      }
    });
    if (complete) end();
    if (queued) {
      racy_point(RacyPoint::kQueued);
      crew_->recruit();
      caller_.wake();
    }
    return next;
  }

  const Run& run_;
  const int seats_;
  const bool is_crowded_;
  const bool has_homes_;
  BlockRing& ring_;
  std::deque<TaskQueue>& queues_;
  Crew* crew_ = nullptr;
  std::atomic<bool> over_{false};
  std::atomic<bool> failed_{false};
  std::exception_ptr error_;
  Sleeper caller_;
  Completions completions_;  // Last, so that it waits for late reports while the rest still exists.
};

struct RunStorage {
  BlockRing ring;
  std::deque<TaskQueue> queues;  // One a seat.
};

// Kept by each calling thread so that a warm run allocates nothing: one for each run that it nests.
class Spares {
 public:
  static std::unique_ptr<RunStorage> take() {
    if (gone || own().list_.empty()) return std::make_unique<RunStorage>();
    std::unique_ptr<RunStorage> storage = std::move(own().list_.back());
    own().list_.pop_back();
    return storage;
  }
  static void keep(std::unique_ptr<RunStorage> storage) {
    if (!gone) own().list_.push_back(std::move(storage));
  }

 private:
  ~Spares() { gone = true; }
  static Spares& own() {
    thread_local Spares spares;
    return spares;
  }

  static inline thread_local bool gone = false;  // A static destructor may still start a run.
  std::vector<std::unique_ptr<RunStorage>> list_;
};

}  // namespace

void run_threaded(const Run& run, int threads) {
  if (threads < 1 || threads > kMaxThreads) {
    fail(ErrorCode::kInvalidArgument, "expected 1 to {} threads, got {}", kMaxThreads, threads);
  }
  if (run.blocks() == 0 || run.schedule.chains().empty()) return;
  std::unique_ptr<RunStorage> storage = Spares::take();
  while (std::ssize(storage->queues) < threads) storage->queues.emplace_back();
  Wavefront(run, threads, storage->ring, storage->queues).run();
  Spares::keep(std::move(storage));  // Not after a failure, whose tasks may still be queued.
}

}  // namespace rondel::sched
