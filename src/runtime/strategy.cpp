#include "runtime/strategy.h"

#include <algorithm>
#include <cmath>

#include "ops/cost.h"

namespace rondel::runtime {
namespace {

using sched::Chain;
using sched::Partition;
using sched::Schedule;
using sched::Stage;

constexpr double kCallNs = 12;  // Finding a kernel's operands and entering it.
constexpr double kHandOverNs =
    600;  // A task on another core: the queue, and its first cache misses.
constexpr double kMeetingNs = 350;  // A step's results passing between the threads that share it.
constexpr double kWakeNs = 4000;    // Starting and ending a run on several threads.
constexpr double kBlockBytes = 192 * 1024;  // One chain's share of a block should stay in L2.
constexpr Index kLongestBlock = 256;

class Estimator {
 public:
  Estimator(const FlatNet& net, Index steps) : net_(net), steps_(steps), spec_(net.spec()) {
    // An operator's cost depends on whether it is hoisted, so find that out first.
    const Schedule stages(spec_, {Partition::kOneChain});
    for (const Chain& chain : stages.chains()) {
      for (const Stage& stage : chain.stages) {
        for (const int op : stage.ops) add_operator(stage, op);
      }
    }
  }

  [[nodiscard]] Arrangement reference() const {
    return {{spec_, {Partition::kSingleOperators}}, 1, 1, step_ns_ * static_cast<double>(steps_)};
  }

  // With one thread this is simply the fastest way to run on one thread.
  [[nodiscard]] Arrangement sharded(int threads) const {
    Arrangement result{{spec_, {Partition::kOneChain}}, 1, threads};
    const Index block = even_block(longest_block(), 1);
    result.schedule.set_window(static_cast<int>(block), 1);
    for (const Chain& chain : result.schedule.chains())
      result.estimate_ns += chain_ns(chain, block, threads);
    return result;
  }

  [[nodiscard]] Arrangement wavefront(int threads) const {
    // Chains of a sixteenth of a thread's share are small enough to balance the load.
    const double grain_ns = step_ns_ / (16.0 * threads);
    Arrangement result{{spec_, {Partition::kChains, grain_ns, recurrences_ < threads}}};
    const std::vector<Chain>& chains = result.schedule.chains();
    const auto count = static_cast<int>(chains.size());
    const bool all_in_order = std::ranges::all_of(chains, &Chain::in_order);
    result.seats = all_in_order ? std::clamp(count, 1, threads) : threads;
    result.kernel_threads = threads / result.seats;

    // Short blocks fill the pipeline sooner, and long ones fetch the weights less often.
    const double seats = result.seats;
    const double fill_ns = step_ns_ / std::max(count, 1) * (seats - 1);
    const double per_block_ns = (block_ns_ + kHandOverNs * count) / seats;
    const double best =
        std::sqrt(static_cast<double>(steps_) * per_block_ns / std::max(fill_ns, 1.0));
    const Index block =
        even_block(std::clamp<Index>(std::lround(best), 1, longest_block()), result.seats);
    result.schedule.set_window(static_cast<int>(block), 2 * result.seats);

    double total_ns = 0;
    double slowest_ns = 0;
    for (const Chain& chain : chains) {
      const double own_ns =
          chain_ns(chain, block, result.kernel_threads) + kHandOverNs * blocks_of(block);
      total_ns += own_ns;
      slowest_ns = std::max(slowest_ns, chain.in_order ? own_ns : own_ns / blocks_of(block));
    }
    result.estimate_ns =
        std::max(total_ns / seats, slowest_ns) + fill_ns * static_cast<double>(block) + kWakeNs;
    return result;
  }

 private:
  [[nodiscard]] const FlatOp& flat_op(int op) const { return net_.ops[op - net_.links.size()]; }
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
        const Buffer& buffer = net_.buffers[place.buffer];
        if (buffer.kind == Buffer::Kind::kTemporary || buffer.kind == Buffer::Kind::kState)
          bytes += buffer.row_bytes;
      }
    }
    widest_bytes_ = std::max(widest_bytes_, bytes);
  }

  // As long as the cache allows, but long enough for a block's fixed cost to be a small part of it.
  [[nodiscard]] Index longest_block() const {
    const double by_cache = kBlockBytes / static_cast<double>(widest_bytes_);
    const double by_weights = 16 * block_ns_ / std::max(step_ns_, 1.0);
    return std::clamp<Index>(std::lround(std::max(by_cache, by_weights)), 1, kLongestBlock);
  }

  // The length, up to `most`, that cuts the steps into equal blocks, as many for each seat.
  [[nodiscard]] Index even_block(Index most, int seats) const {
    return steps_ == 0 ? 1 : ceil_div(steps_, round_up(ceil_div(steps_, most), seats));
  }

  // A chain's time over the whole run. This follows the rules by which kernels divide their work.
  [[nodiscard]] double chain_ns(const Chain& chain, Index block, int threads) const {
    double total_ns = 0;
    for (const Stage& stage : chain.stages) {
      for (const int op : stage.ops) {
        const ops::Kernel& kernel = flat_op(op).kernel;
        const bool each_step = stage.recurrent;
        const double calls = each_step ? static_cast<double>(steps_) : blocks_of(block);
        const double call_ns = each_step ? spec_.operators[op].cost_ns
                                         : kernel.step_ns * static_cast<double>(steps_) / calls +
                                               kernel.call_ns / 2 + kCallNs;
        const bool helpers_stay = each_step && !stage.stepwise;
        const int parts =
            ops::cost::parts_for(call_ns, std::min<Index>(threads, kernel.most_parts),
                                 helpers_stay ? ops::cost::kLeastRoundNs : ops::cost::kLeastPartNs);
        const double meeting_ns = helpers_stay ? kMeetingNs : 3 * kMeetingNs;
        total_ns += calls * (call_ns / parts + (parts > 1 ? meeting_ns : 0));
      }
    }
    return total_ns;
  }

  const FlatNet& net_;
  Index steps_;
  sched::NetSpec spec_;
  double step_ns_ = 0;
  double block_ns_ = 0;  // Paid once a block, whatever its length.
  int recurrences_ = 0;
  Index widest_bytes_ = 1;  // The most working memory that one operator touches in a step.
};

}  // namespace

Arrangement arrange(const FlatNet& net, Index steps, int threads, Strategy strategy) {
  const Estimator estimator(net, steps);
  if (strategy == Strategy::kSerial) return estimator.reference();
  if (threads == 1 || steps <= 1 || strategy == Strategy::kSharded)
    return estimator.sharded(threads);
  Arrangement wavefront = estimator.wavefront(threads);
  if (strategy == Strategy::kWavefront) return wavefront;
  Arrangement sharded = estimator.sharded(threads);
  return wavefront.estimate_ns < sharded.estimate_ns ? std::move(wavefront) : std::move(sharded);
}

}  // namespace rondel::runtime
