#include "tools/stress/hashing_net.h"

#include <algorithm>
#include <thread>

#include "tools/stress/elsewhere.h"

namespace rondel::stress {

using sched::Access;
using sched::OperatorSpec;
using sched::Storage;

HashingNet::HashingNet(Rng& rng, const Size& size) {
  const auto access = [&](int lowest) {
    const int offset = rng.one_in(2) ? 0 : rng.pick(lowest, 1);
    return Access{rng.pick(0, size.buffers - 1), offset,
                  rng.one_in(4) ? rng.pick(1, 2 - offset) : 1};
  };
  const int shared_in_ten = rng.pick(0, 3);
  for (int i = 0; i < size.buffers; ++i) {
    const bool shared = rng.pick(0, 9) < shared_in_ten;
    add_buffer(shared ? Storage::kShared : Storage::kPerStep,
               !shared && (size.only_rings || rng.one_in(2)));
  }
  const int links = rng.pick(0, 3);
  for (int i = 0; i < links; ++i) {
    add({.reads = {access(-kBack)},
         .writes = {{add_buffer(Storage::kPerStep, size.only_rings)}},
         .is_link = true});
  }
  // A ring's row must be written before it is read, or it would show what an old step left.
  for (int i = 0; i < size.buffers; ++i) {
    if (is_ring[i]) add({.writes = {{i, 1}}});
  }
  for (int i = 0; i < size.operators; ++i) {
    OperatorSpec op{.reads_timestep = rng.one_in(4),
                    .is_sequential = rng.one_in(2),
                    .cost_ns = rng.pick(1, 10) * 1.0};
    for (int left = rng.pick(0, 2); left > 0; --left) op.reads.push_back(access(-kBack));
    for (int left = rng.pick(0, 2); left > 0; --left) op.writes.push_back(access(-1));
    if (!op.reads.empty() && rng.one_in(4)) op.writes.push_back(op.reads[0]);  // In place.
    const int link = std::max(-1, rng.pick(-2, links - 1));
    if (link >= 0) {
      op.reads.push_back(spec.operators[link].reads[0]);
      op.reads.push_back(spec.operators[link].writes[0]);
    }
    add(op, link);
  }
}

int HashingNet::add_buffer(Storage storage, bool ring) {
  spec.buffers.push_back(storage);
  is_ring.push_back(ring);
  return static_cast<int>(is_ring.size()) - 1;
}

void HashingNet::add(const OperatorSpec& op, int link) {
  spec.operators.push_back(op);
  link_used.push_back(link);
}

HashingRunner::HashingRunner(const HashingNet& net, Index steps, Index ring_rows, Pace pace)
    : net_(net), pace_(pace), seen_(net.spec.operators.size()) {
  for (std::size_t i = 0; i < net.is_ring.size(); ++i) {
    const Index rows = net.is_ring[i] ? ring_rows : steps + HashingNet::kSpan;
    rows_.emplace_back(net.spec.buffers[i] == Storage::kShared ? 1 : rows, i + 1);
  }
}

void HashingRunner::run(const sched::OpTask& task) const {
  Rng rng(mix(task.timestep, task.op));
  if (pace_.slow_one_in > 0 && rng.one_in(pace_.slow_one_in))
    std::this_thread::sleep_for(pace_.slowest * rng.pick(0, 100) / 100);
  // Unless it is sequential, an operator may take a block's steps in any order.
  const bool in_order = net_.spec.operators[task.op].is_sequential;
  std::uint64_t seen = 0;
  for (int i = 0; i < task.count; ++i) {
    const Index step = in_order ? i : task.count - 1 - i;
    seen += run_step(task.op, task.position() + step,
                     task.timestep + step * static_cast<int>(task.direction));
  }
  // Relaxed: anything stronger would order the rows too, and hide races.
  seen_[task.op].fetch_add(seen, std::memory_order_relaxed);
}

void HashingRunner::start(const sched::OpTask& task, const sched::Completion& done) const {
  const int hundredths = Rng(mix(task.op, task.timestep)).pick(0, 100);
  call_elsewhere(pace_.slowest * hundredths / 100, [this, task, done] {
    run(task);
    done(nullptr);
  });
}

std::vector<std::vector<std::uint64_t>> HashingRunner::results() const {
  std::vector<std::vector<std::uint64_t>> kept{{seen_.begin(), seen_.end()}};
  for (std::size_t i = 0; i < rows_.size(); ++i) {
    if (!net_.is_ring[i]) kept.push_back(rows_[i]);
  }
  return kept;
}

std::uint64_t& HashingRunner::row(int buffer, Index index) const {
  return rows_[buffer][(index + HashingNet::kBack) % std::ssize(rows_[buffer])];
}

std::uint64_t HashingRunner::run_step(int index, Index position, Index timestep) const {
  const OperatorSpec& op = net_.spec.operators[index];
  std::uint64_t hash = mix(mix(index, position), op.reads_timestep ? timestep : 0);
  if (op.is_link) {  // Its view is the number of the row that it points at.
    row(op.writes[0].buffer, position) = position + op.reads[0].offset + HashingNet::kBack;
    return hash;
  }
  for (const Access& read : op.reads) {
    for (int i = 0; i < read.window; ++i)
      hash = mix(hash, row(read.buffer, position + read.offset + i));
  }
  if (const int link = net_.link_used[index]; link >= 0) {
    const OperatorSpec& bound = net_.spec.operators[link];
    const auto view = static_cast<Index>(row(bound.writes[0].buffer, position));
    hash = mix(hash, row(bound.reads[0].buffer, view - HashingNet::kBack));
  }
  for (const Access& write : op.writes) {
    for (int i = 0; i < write.window; ++i)
      row(write.buffer, position + write.offset + i) = hash = mix(hash, 1);
  }
  return hash;
}

}  // namespace rondel::stress
