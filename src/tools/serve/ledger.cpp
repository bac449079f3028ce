#include "tools/serve/ledger.h"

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
  ++jobs_;
  ++statistics_.queued;
  statistics_.queued_bytes += job.input_bytes;
}

void Ledger::answer(JobPtr job, const NamedTensors& outputs) {
  std::vector<protocol::Outgoing> outgoing;
  for (const auto& [name, is_binary] : job->request.outputs) {
    const auto found = outputs.find(name);
    if (found == outputs.end()) {
      const Refusal missing(Status::kInternal, "the output {} is missing", cite(name));
      return refuse(std::move(job), missing);
    }
    outgoing.push_back({name, &found->second, is_binary});
  }
  count([&, now = Clock::now()](Statistics& own) {
    own.success.add(now - job->arrived);
    own.queue.add(job->started - job->arrived);
    own.compute.add(now - job->started);
    own.last_success = now;
    const auto& bounds = Statistics::kBucketSeconds;
    const double seconds = Seconds(now - job->arrived).count();
    ++own.buckets[std::ranges::lower_bound(bounds, seconds) - bounds.begin()];
    free_room(*job);
  });
  try {
    job->answer({model, version, job->request.id, outgoing});
  } catch (const std::exception& error) {
    job->refuse(protocol::refusal_for(error));
  }
  dismiss(std::move(job));
}

void Ledger::refuse(JobPtr job, const Refusal& refusal) {
  count([&](Statistics& own) {
    own.failure.add(Clock::now() - job->arrived);
    free_room(*job);
  });
  job->refuse(refusal);
  dismiss(std::move(job));
}

// Before its client hears, so that the client's next request finds the room.
void Ledger::free_room(const Job& job) {
  --statistics_.queued;
  statistics_.queued_bytes -= job.input_bytes;
}

// After this the ledger, and the servers that the job refers to, may be gone.
void Ledger::dismiss(JobPtr job) {
  job.reset();
  const std::lock_guard lock(mutex_);
  if (--jobs_ == 0 && is_closed_) emptied_.notify_all();
}

void Ledger::close() {
  std::unique_lock lock(mutex_);
  is_closed_ = true;
  emptied_.wait(lock, [&] { return jobs_ == 0; });
}

}  // namespace rondel::serve
