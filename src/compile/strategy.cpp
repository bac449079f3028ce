#include "compile/strategy.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "compile/block_length.h"
#include "primitives/cost.h"

namespace rondel::runtime {
namespace {

using ops::cost::kHandOverNs;
using ops::cost::kMeetingNs;
using ops::cost::kWakeNs;
using sched::Chain;
using sched::Schedule;
using sched::Stage;

constexpr double kCallNs = 12;     // Finding a kernel's operands and entering it.
constexpr double kArrivalNs = 40;  // Each further thread at a meeting takes the counter in turn.
constexpr double kCrossingByteNs = 0.2;  // Reading what another core has just written.
constexpr Index kLongestBlock = 256;
// Asynchronous operators wait rather than work, so many steps are worth having in flight.
constexpr Index kMaxAsyncSteps = 128;
constexpr Index kAsyncRingBytes = 8 << 20;

CallShare share_call(const ops::Kernel& kernel, Index steps, int threads) {
  const int parts =
      ops::cost::parts_for(kernel.step_ns, std::min<Index>(threads, kernel.max_parts));
  const ops::Sharing sharing =
      kernel.sharing ? kernel.sharing(steps, threads) : ops::Sharing{Scheme::kShardByNumber, parts};
  if (std::min(sharing.parts, threads) == 1) return {};
  const bool meets_each_step = sharing.scheme == Scheme::kShardByNumber && kernel.is_sequential;
  const double meeting_ns = kMeetingNs + kArrivalNs * (sharing.parts - 2);
  return {sharing, meeting_ns * static_cast<double>(meets_each_step ? 2 + steps : 3)};
}

class Estimator {
 public:
  Estimator(const FlatNet& flat, const ir::StepNet& net, Index steps)
      : flat_(flat),
        steps_(steps),
        is_limited_(net.max_steps_in_flight > 0),
        max_in_flight_(is_limited_ ? net.max_steps_in_flight : Schedule::kMaxExtent),
        spec_(flat.spec()),
        in_one_chain_(spec_, {.one_chain = true}) {
    // An operator's cost depends on whether it is hoisted, which the stages say.
    for (const Chain& chain : in_one_chain_.chains()) {
      for (const Stage& stage : chain.stages) {
        for (const int op : stage.ops) add_operator(stage, op);
      }
    }
    for (const Buffer& buffer : flat.buffers) history_ = std::max(history_, buffer.history);
  }

  [[nodiscard]] bool has_async() const { return in_one_chain_.has_async(); }

  [[nodiscard]] Arrangement reference() const {
    Arrangement result{
        {spec_, {Partition::kSingleOperators}}, 1, 1, step_ns_ * static_cast<double>(steps_)};
    result.schedule.set_window(1, 1, history_);
    return result;
  }

  // With one thread this is simply the fastest way to run on one thread.
  [[nodiscard]] Arrangement sharded(int threads) const {
    Arrangement result{in_one_chain_, 1, threads, sharded_ns(threads)};
    result.schedule.set_window(static_cast<int>(sharded_block()), 1, history_);
    return result;
  }

  [[nodiscard]] double sharded_ns(int threads) const {
    double total_ns = 0;
    for (const Chain& chain : in_one_chain_.chains())
      total_ns += chain_ns(chain, sharded_block(), threads);
    return total_ns;
  }

  // For a single step: independent branches side by side.
  [[nodiscard]] Arrangement branches(int threads, Partition partition) const {
    Arrangement result{{spec_, {partition}}};
    const Schedule& schedule = result.schedule;
    result.schedule.set_window(1, 1, history_);
    const auto work_and_span = [&](int kernel_threads, double overhead_ns) {
      std::vector<double> ends;
      double work_ns = 0;
      for (const sched::RNNNetOperator& chain : schedule.chain_graph()) {
        double start_ns = 0;
        for (const sched::Edge& parent : chain.parents)
          start_ns = std::max(start_ns, parent.recurrent ? 0 : ends[parent.op]);
        const double own_ns =
            chain_ns(schedule.chains()[chain.order], 1, kernel_threads) + overhead_ns;
        work_ns += own_ns;
        ends.push_back(start_ns + own_ns);
      }
      return std::pair(work_ns, ends.empty() ? 1 : std::ranges::max(ends));
    };
    const auto [work_ns, span_ns] = work_and_span(1, 1);
    result.seats = static_cast<int>(std::clamp<Index>(std::lround(work_ns / span_ns), 1, threads));
    result.kernel_threads = threads / result.seats;
    const auto [shared_work_ns, shared_span_ns] = work_and_span(result.kernel_threads, kHandOverNs);
    result.estimate_ns = std::max(shared_work_ns / result.seats, shared_span_ns) + kWakeNs;
    return result;
  }

  [[nodiscard]] Arrangement wavefront(int threads, Partition partition) const {
    if (steps_ <= 1) return branches(threads, partition);
    // Chains of a sixteenth of a thread's share are small enough to balance the load.
    // Joining chains adds false waits, which would hold back an asynchronous operator's next step.
    const double grain_ns = has_async() ? 0 : step_ns_ / (16.0 * threads);
    Arrangement result{{spec_, {partition, grain_ns, recurrences_ < threads}}};
    const std::vector<Chain>& chains = result.schedule.chains();
    const auto count = static_cast<int>(chains.size());
    result.seats = useful_seats(chains, threads);
    result.kernel_threads = threads / result.seats;

    const double seats = result.seats;
    const int stages = std::clamp(count, 1, result.seats);
    const double fill_ns =
        step_ns_ / std::max(count, 1) * (std::max(stages, 2) - 1) / result.kernel_threads;
    const double per_block_ns = (block_ns_ / result.kernel_threads + kHandOverNs * count) / stages;
    const Index most = std::min({longest_block(), Index{result.schedule.longest_block()},
                                 ceil_div(max_in_flight_, 2 * result.seats)});
    const Index block =
        pipeline_block(steps_, per_block_ns, std::max(fill_ns, 1.0), most, result.seats);
    const Index wanted = std::max<Index>(
        2 * result.seats,
        has_async() ? std::min(kMaxAsyncSteps, kAsyncRingBytes / widest_bytes_) : 0);
    const Index window =
        has_async() && is_limited_ ? max_in_flight_ : std::min(wanted, max_in_flight_ / block);
    result.schedule.set_window(static_cast<int>(block), static_cast<int>(window), history_);

    double total_ns = 0;
    double slowest_ns = 0;
    for (const Chain& chain : chains) {
      const double own_ns =
          chain_ns(chain, block, result.kernel_threads) + kHandOverNs * blocks_of(block) +
          kCrossingByteNs * static_cast<double>(steps_ * bytes_from_others(chain));
      total_ns += own_ns;
      slowest_ns = std::max(slowest_ns, chain.in_order ? own_ns : own_ns / blocks_of(block));
    }
    result.estimate_ns =
        std::max(total_ns / std::min(seats, static_cast<double>(window)), slowest_ns) +
        fill_ns * static_cast<double>(block) + kWakeNs;
    return result;
  }

 private:
  // A chain that runs in order sets the pace, and more seats than can keep up with it would idle.
  [[nodiscard]] int useful_seats(const std::vector<Chain>& chains, int threads) const {
    double pace_ns = step_ns_ / threads;
    for (const Chain& chain : chains)
      pace_ns = std::max(pace_ns, chain.in_order ? chain.cost_ns : 0);
    const bool all_in_order = std::ranges::all_of(chains, &Chain::in_order);
    if (!all_in_order && (has_async() || pace_ns <= 0)) return threads;
    const Index wanted = all_in_order ? 0 : std::lround(std::ceil(step_ns_ / pace_ns));
    return static_cast<int>(std::clamp<Index>(std::max(std::ssize(chains), wanted), 1, threads));
  }

  // What a step of the chain reads of other chains' results.
  [[nodiscard]] Index bytes_from_others(const Chain& chain) const {
    std::set<int> read;
    std::set<int> written;
    for (const Stage& stage : chain.stages) {
      for (const int op : stage.ops) {
        for (const Place& place : flat_op(op).inputs) read.insert(place.buffer);
        for (const Place& place : flat_op(op).outputs) written.insert(place.buffer);
      }
    }
    Index bytes = 0;
    for (const int index : read) {
      const Buffer& buffer = flat_.buffers[index];
      if (buffer.kind <= Buffer::Kind::kState && !written.contains(index))
        bytes += buffer.row_bytes;
    }
    return bytes;
  }

  [[nodiscard]] const FlatOp& flat_op(int op) const { return flat_.ops[op - flat_.links.size()]; }
  [[nodiscard]] double blocks_of(Index block) const {
    return static_cast<double>(std::max<Index>(1, ceil_div(steps_, block)));
  }

  void add_operator(const Stage& stage, int op) {
    const ops::Kernel& kernel = flat_op(op).kernel;
    const double ns =
        stage.stepwise ? std::max(kernel.step_ns, kernel.call_ns) + kCallNs : kernel.step_ns;
    spec_.operators[op].cost_ns = ns;
    step_ns_ += ns;
    if (!stage.stepwise) block_ns_ += kernel.call_ns + kCallNs;
    if (stage.recurrent && op == stage.ops[0]) ++recurrences_;
    Index bytes = 0;
    for (const auto* places : {&flat_op(op).inputs, &flat_op(op).outputs}) {
      for (const Place& place : *places) {
        const Buffer& buffer = flat_.buffers[place.buffer];
        if (buffer.kind == Buffer::Kind::kTemporary || buffer.kind == Buffer::Kind::kState)
          bytes += buffer.row_bytes;
      }
    }
    widest_bytes_ = std::max(widest_bytes_, bytes);
  }

  // As long as the cache allows, but long enough for a block's fixed cost to be a small part of it.
  [[nodiscard]] Index longest_block() const {
    // One chain's share of a block should stay in L2, beside its weights.
    const Index block_bytes = std::min<Index>(ops::cost::machine().l2_bytes * 3 / 8, 256 << 10);
    const double by_cache = static_cast<double>(block_bytes) / static_cast<double>(widest_bytes_);
    const double by_weights = 48 * block_ns_ / std::max(step_ns_, 1.0);
    return std::clamp<Index>(std::lround(std::max(by_cache, by_weights)), 1,
                             std::min(kLongestBlock, max_in_flight_));
  }

  [[nodiscard]] Index sharded_block() const {
    return has_async() ? 1 : even_block(steps_, longest_block());
  }

  // A chain's time over the whole run.
  [[nodiscard]] double chain_ns(const Chain& chain, Index block, int threads) const {
    const auto steps = static_cast<double>(steps_);
    double total_ns = 0;
    for (const Stage& stage : chain.stages) {
      for (const int op : stage.ops) {
        const ops::Kernel& kernel = flat_op(op).kernel;
        if (kernel.threaded_ns > 0 && threads > 1) {
          total_ns += steps * std::max(kernel.threaded_ns, kernel.step_ns / threads);
          continue;
        }
        const double calls = stage.stepwise ? steps : blocks_of(block);
        const double work_ns = steps * spec_.operators[op].cost_ns +
                               (stage.stepwise ? 0 : calls * (kernel.call_ns / 2 + kCallNs));
        const CallShare share = share_call(kernel, stage.stepwise ? 1 : block, threads);
        total_ns += work_ns / std::min(share.sharing.parts, threads) + calls * share.meeting_ns;
      }
    }
    return total_ns;
  }

  const FlatNet& flat_;
  Index steps_;
  bool is_limited_;
  Index max_in_flight_;
  sched::NetSpec spec_;
  Schedule in_one_chain_;
  double step_ns_ = 0;
  double block_ns_ = 0;  // Paid once a block, whatever its length.
  int recurrences_ = 0;
  int history_ = 1;
  Index widest_bytes_ = 1;  // The most working memory that one operator touches in a step.
};

// What an arrangement with one chain comes to, once its kernels have chosen.
const char* name_of_sharing(const FlatNet& flat, const Arrangement& arrangement) {
  bool by_units =
      std::ranges::any_of(flat.ops, [](const FlatOp& op) { return op.kernel.threaded_ns > 0; });
  bool by_rows = false;
  for_each_call(flat, arrangement, [&](int op, const CallShare& share) {
    if (share.sharing.parts == 1) return;
    const bool is_cell = flat.ops[op - flat.links.size()].kernel.is_sequential;
    (is_cell && share.sharing.scheme == Scheme::kSplitByBatch ? by_rows : by_units) = true;
  });
  if (by_rows) return "a split batch";
  return by_units ? "sharded" : "one thread";
}

const char* name_of_overlap(const ir::StepNet& net) {
  if (net.steps <= 1) return "branches side by side";
  const auto reads = [&](ir::Flow flow) { return std::ranges::count(net.input_flows, flow) > 0; };
  return reads(ir::Flow::kForward) && reads(ir::Flow::kBackward) ? "wavefront in both directions"
                                                                 : "wavefront";
}

// Branches do not reuse each other's memory, so between them they may need every temporary at once.
bool has_room_for_branches(const FlatNet& flat) {
  constexpr Index kLittleBytes = Index{16} << 20;
  Index total = 0;
  Index largest = 0;
  for (const Buffer& buffer : flat.buffers) {
    if (buffer.kind != Buffer::Kind::kTemporary) continue;
    total += buffer.row_bytes;
    largest = std::max(largest, buffer.row_bytes);
  }
  return total <= std::max(kLittleBytes, 8 * largest);
}

Arrangement choose(const Estimator& estimator, const FlatNet& flat, const ir::StepNet& net,
                   int threads, const Preferences& asked) {
  const auto explained = [](Arrangement choice, const char* name, std::string_view why) {
    choice.reason = fmt::format("{}, as {}", name, why);
    return choice;
  };
  const char* overlapped = name_of_overlap(net);
  const auto wavefront = [&] { return estimator.wavefront(threads, asked.partition); };
  if (asked.strategy == Strategy::kSerial)
    return explained(estimator.reference(), "serial", "asked");
  if (net.holds_segments)
    return explained(estimator.sharded(threads), "sharded", "its steps are segments of a run");
  if (asked.strategy == Strategy::kSharded)
    return explained(estimator.sharded(threads), "sharded", "asked");
  if (asked.strategy == Strategy::kWavefront || asked.partition != Partition::kChains)
    return explained(wavefront(), overlapped, "asked");
  if (estimator.has_async())
    return explained(wavefront(), overlapped, "an operator is asynchronous");
  if (threads == 1) return explained(estimator.sharded(1), "one thread", "no more are at hand");
  if (std::ranges::any_of(flat.ops, [](const FlatOp& op) { return op.kernel.is_divided; })) {
    return explained(estimator.sharded(threads), "sharded", "an annotation divides an operator");
  }
  Arrangement side_by_side = wavefront();
  const double sharded_ns = estimator.sharded_ns(threads);
  const std::string estimates = fmt::format(
      "the estimates are {:.1f} us for {}, {:.1f} us sharded and {:.1f} us on one thread",
      side_by_side.estimate_ns / 1e3, overlapped, sharded_ns / 1e3, estimator.sharded_ns(1) / 1e3);
  // Branches cannot share memory as one chain does, so they must promise a clear gain.
  const bool overlaps = (net.steps > 1 || has_room_for_branches(flat)) && side_by_side.seats > 1 &&
                        side_by_side.estimate_ns < sharded_ns * (net.steps > 1 ? 1 : 0.8);
  if (overlaps) return explained(std::move(side_by_side), overlapped, estimates);
  Arrangement shared = estimator.sharded(threads);
  const char* name = name_of_sharing(flat, shared);
  return explained(std::move(shared), name, estimates);
}

}  // namespace

void for_each_call(const FlatNet& flat, const Arrangement& arrangement,
                   FunctionRef<void(int, const CallShare&)> visit) {
  for (const Chain& chain : arrangement.schedule.chains()) {
    for (const Stage& stage : chain.stages) {
      const Index steps = stage.stepwise ? 1 : arrangement.schedule.block_steps();
      for (const int op : stage.ops)
        visit(op, share_call(flat.ops[op - flat.links.size()].kernel, steps,
                             arrangement.kernel_threads));
    }
  }
}

Arrangement arrange(const FlatNet& flat, const ir::StepNet& net, Index steps, int threads,
                    const Preferences& preferences) {
  const Estimator estimator(flat, net, steps);
  Arrangement result = choose(estimator, flat, net, threads, preferences);
  result.one_thread_ns = estimator.sharded_ns(1);
  return result;
}

}  // namespace rondel::runtime
