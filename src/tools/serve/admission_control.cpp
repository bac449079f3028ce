#include "tools/serve/admission_control.h"

#include <algorithm>
#include <vector>

#include "tools/serve/log.h"

namespace rondel::serve {

void AdmissionControl::admit(Job& job) {
  for (const auto& input : job.request.inputs) job.input_bytes += protocol::wire_size(input.second);
  const std::lock_guard lock(mutex_);
  if (statistics_.queued >= options_.max_queue ||
      (statistics_.queued > 0 &&
       statistics_.queued_bytes + job.input_bytes > options_.max_queue_bytes)) {
    ++statistics_.versions[job.answering_version].rejections;
    throw Refusal(Status::kUnavailable,
                  "model {} is overloaded: its queue holds {} requests of {} bytes (--max-queue, "
                  "--max-queue-bytes)",
                  cite(model), statistics_.queued, statistics_.queued_bytes);
  }
  ++jobs_;
  ++statistics_.queued;
  statistics_.queued_bytes += job.input_bytes;
}

void AdmissionControl::turn_away(JobPtr job, const Refusal& refusal) {
  send_refusal(*job, refusal);
}

void AdmissionControl::answer(JobPtr job, const NamedTensors& outputs) {
  std::vector<protocol::Outgoing> outgoing;
  for (const auto& [name, is_binary] : job->request.outputs) {
    const auto found = outputs.find(name);
    if (found == outputs.end()) {
      const Refusal missing(Status::kInternal, "the output {} is missing", cite(name));
      return refuse(std::move(job), missing);
    }
    outgoing.push_back({name, &found->second, is_binary});
  }
  count([&, now = Clock::now()](ModelStatistics& all) {
    VersionStatistics& own = all.versions[job->answering_version];
    own.success.add(now - job->arrived);
    own.queue.add(job->started - job->arrived);
    own.compute.add(now - job->started);
    own.rows += job->rows;
    own.last_success = now;
    const auto& bounds = ModelStatistics::kBucketSeconds;
    const double seconds = Seconds(now - job->arrived).count();
    ++all.buckets[std::ranges::lower_bound(bounds, seconds) - bounds.begin()];
    free_room(*job);
  });
  try {
    job->answer({model, job->answering_version, job->request.id, outgoing});
  } catch (const std::exception& error) {
    // A lack of memory must not become a 503 here, which would invite a second application.
    job->refuse(Refusal(Status::kInternal, "the request was applied, but cannot be answered: {}",
                        error.what()));
  }
  dismiss(std::move(job));
}

void AdmissionControl::refuse(JobPtr job, const Refusal& refusal) {
  count([&](ModelStatistics& /*statistics*/) { free_room(*job); });
  send_refusal(*job, refusal);
  dismiss(std::move(job));
}

void AdmissionControl::send_refusal(Job& job, const Refusal& refusal) {
  count([&](ModelStatistics& all) {
    all.versions[job.answering_version].failure.add(Clock::now() - job.arrived);
  });
  const Status status = refusal.status();
  log(status == Status::kConflict || status >= Status::kInternal ? LogLevel::kWarning
                                                                 : LogLevel::kInfo,
      fmt::format("refused with {}: {}", static_cast<int>(status), refusal.what()),
      {model, job.answering_version, job.request.sequence});
  job.refuse(refusal);
}

// This comes before the client hears, so that the client's next request finds the room.
void AdmissionControl::free_room(const Job& job) {
  --statistics_.queued;
  statistics_.queued_bytes -= job.input_bytes;
}

// After this call the servers that the job refers to may be gone.
void AdmissionControl::dismiss(JobPtr job) {
  job.reset();
  const std::lock_guard lock(mutex_);
  if (--jobs_ == 0) emptied_.notify_all();
}

void AdmissionControl::wait_until_empty() {
  std::unique_lock lock(mutex_);
  emptied_.wait(lock, [&] { return jobs_ == 0; });
}

}  // namespace rondel::serve
