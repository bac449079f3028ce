#include "serve/ledger.h"

#include <algorithm>
#include <vector>

namespace rondel::serve {

void Ledger::admit(Job& job) {
  for (const auto& input : job.request.inputs) job.input_bytes += std::ssize(input.second.bytes());
  const std::lock_guard lock(mutex_);
  if (is_closed_) throw Refusal(Status::kUnavailable, "model {} is being unloaded", cite(model));
  if (statistics_.queued >= options_.max_queue ||
      (statistics_.queued > 0 &&
       statistics_.queued_bytes + job.input_bytes > options_.max_queue_bytes)) {
    ++statistics_.overloads;
    throw Refusal(Status::kUnavailable,
                  "model {} is overloaded: its queue holds {} requests of {} bytes (--max-queue, "
                  "--max-queue-bytes)",
                  cite(model), statistics_.queued, statistics_.queued_bytes);
  }
  ++statistics_.queued;
  statistics_.queued_bytes += job.input_bytes;
}

// A job is counted out before its client hears, so that the client's next request finds the room.
void Ledger::answer(Job& job, const NamedTensors& outputs) {
  std::vector<protocol::Outgoing> outgoing;
  for (const auto& [name, is_binary] : job.request.outputs) {
    const auto found = outputs.find(name);
    if (found == outputs.end())
      return refuse(job, {Status::kInternal, "the output {} is missing", cite(name)});
    outgoing.push_back({name, &found->second, is_binary});
  }
  const Clock::time_point now = Clock::now();
  const std::string own_model = model;  // Once the last job is out, the ledger may go.
  const std::string own_version = version;
  {
    const std::lock_guard lock(mutex_);
    statistics_.success.add(now - job.arrived);
    statistics_.queue.add(job.started - job.arrived);
    statistics_.compute.add(now - job.started);
    statistics_.last_success = now;
    const auto& bounds = Statistics::kBucketSeconds;
    ++statistics_.buckets[std::ranges::lower_bound(bounds, Seconds(now - job.arrived).count()) -
                          bounds.begin()];
    release(job);
  }
  try {
    job.answer({own_model, own_version, job.request.id, outgoing});
  } catch (const std::exception& error) {
    job.refuse(protocol::refusal_for(error));
  }
}

void Ledger::refuse(Job& job, const Refusal& refusal) {
  {
    const std::lock_guard lock(mutex_);
    statistics_.failure.add(Clock::now() - job.arrived);
    release(job);
  }
  job.refuse(refusal);
}

void Ledger::release(const Job& job) {
  statistics_.queued_bytes -= job.input_bytes;
  if (--statistics_.queued == 0 && is_closed_) emptied_.notify_all();
}

void Ledger::close() {
  std::unique_lock lock(mutex_);
  is_closed_ = true;
  emptied_.wait(lock, [&] { return statistics_.queued == 0; });
}

}  // namespace rondel::serve
