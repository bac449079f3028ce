#include "tools/serve/batch.h"

#include <algorithm>
#include <utility>

namespace rondel::serve {
namespace {

// The items that run on one version.
struct PushGroup {
  ModelVersion* version;
  std::vector<BatchItem*> items{};
  std::vector<Stream*> streams{};
  std::vector<NamedTensors> feeds{};
};

// A version that is not active starts nothing, but a request may name it to continue a sequence.
void require_active_version(const Job& job) {
  if (!job.wanted_version.empty() && job.wanted_version != job.version->number())
    throw Refusal(Status::kNotFound, "unknown model: version {} is not loaded",
                  cite(job.wanted_version));
}

void answer_repeat(BatchItem& item) {
  Job& job = *item.job;
  item.outputs = item.known->answer;
  job.answering_version = item.known->version_number;
  if (job.answering_version == job.version->number())
    return job.version->signature().choose_outputs(job.request, false);
  if (!job.request.outputs.empty()) return;
  for (const auto& output : item.outputs)
    job.request.outputs.push_back({output.first, job.request.binary_by_default});
}

// Decides what the item's request means. Returns the stream to push it to, or null for a repeat.
Stream* stream_for(BatchItem& item) {
  Job& job = *item.job;
  if (job.request.sequence.empty())
    return &item.started.emplace(job.uses_state ? job.version->start() : job.version->stateless());
  Sequence* known = item.known;
  if (known == nullptr) {
    require_active_version(job);
    (void)job.version->start();
  }
  const VersionPtr& own = known != nullptr && known->version ? known->version : job.version;
  item.digest = digest_of(job.request, own->signature());
  item.verdict = judge(known, job.request, item.digest);
  if (item.verdict == Verdict::kRepeat) {
    answer_repeat(item);
    return nullptr;
  }
  if (item.verdict == Verdict::kStart) {
    require_active_version(job);
    return &item.started.emplace(job.version->start());
  }
  job.version = known->version;
  job.answering_version = known->version_number;
  return &*known->stream;
}

// A chunk of a sequence is not stopped once it runs, since its timeout is for the queue.
RunOptions limits_for(std::span<BatchItem* const> items) {
  RunOptions options;
  for (const BatchItem* item : items) {
    if (const auto own = item->job->deadline(); own && item->job->request.sequence.empty())
      options.deadline = std::min(*own, options.deadline.value_or(*own));
  }
  return options;
}

// A push that fails advances no stream, so the items are halved until the faulty ones are alone.
void push_items(std::span<BatchItem* const> items, std::span<Stream* const> streams,
                std::span<const NamedTensors> feeds) {
  const RunOptions options = limits_for(items);
  if (items.size() == 1)
    return items[0]->attempt([&] { items[0]->outputs = streams[0]->push(feeds[0], options); });
  try {
    for (std::size_t i = 0; NamedTensors & outputs : push_streams(streams, feeds, options))
      items[i++]->outputs = std::move(outputs);
  } catch (const std::exception&) {
    const std::size_t half = items.size() / 2;
    push_items(items.first(half), streams.first(half), feeds.first(half));
    push_items(items.subspan(half), streams.subspan(half), feeds.subspan(half));
  }
}

void commit(BatchItem& item, Stream& stream, const NamedTensors& feeds) {
  const Job& job = *item.job;
  const protocol::InferRequest& request = job.request;
  try {
    job.version->note_feeds(feeds, job.uses_state);
    job.version->finish_outputs(stream, item.outputs);
    if (request.sequence.empty()) return;
    const std::uint64_t counted = item.verdict == Verdict::kStart ? 0 : item.known->chunk + 1;
    Sequence next{job.version->number(), !request.ends, request.chunk.value_or(counted),
                  item.digest};
    if (item.digest) next.answer = item.outputs;
    if (next.is_open) {
      next.version = job.version;
      next.stream = std::move(stream);
    }
    item.next = std::move(next);
  } catch (const std::exception& error) {
    // The stream has advanced, so a retry would be applied twice.
    if (!request.sequence.empty()) item.next = Sequence{job.version->number()};
    item.refusal = Refusal(Status::kInternal, "{}{}", error.what(),
                           item.next ? "; the sequence has ended" : "");
  }
}

}  // namespace

BatchItem& add_to_batch(Batch& batch, JobPtr job, Clock::time_point now) {
  job->started = now;
  BatchItem& item = batch.emplace_back(BatchItem{std::move(job)});
  if (const auto deadline = item.job->deadline(); deadline && now > *deadline)
    item.refusal = Refusal(Status::kTimedOut, "the request's timeout passed in the queue");
  return item;
}

void run_batch(Batch& batch, AdmissionControl& admission) {
  std::vector<PushGroup> groups;
  for (BatchItem& item : batch) {
    item.attempt([&] {
      Stream* stream = stream_for(item);
      if (stream == nullptr) return;
      Job& job = *item.job;
      const Signature& signature = job.version->signature();
      signature.choose_outputs(job.request, !job.uses_state);
      job.rows = signature.rows_of(job.request);
      NamedTensors feeds = signature.take_feeds(job.request);
      auto group = std::ranges::find(groups, job.version.get(), &PushGroup::version);
      if (group == groups.end()) {
        // With this room, the three lists cannot get out of step.
        PushGroup added{job.version.get()};
        added.items.reserve(batch.size());
        added.streams.reserve(batch.size());
        added.feeds.reserve(batch.size());
        group = groups.insert(group, std::move(added));
      }
      group->items.push_back(&item);
      group->streams.push_back(stream);
      group->feeds.push_back(std::move(feeds));
    });
  }
  for (const PushGroup& group : groups) {
    push_items(group.items, group.streams, group.feeds);
    for (std::size_t i = 0; i < group.items.size(); ++i) {
      if (!group.items[i]->refusal) commit(*group.items[i], *group.streams[i], group.feeds[i]);
    }
    admission.count([&](ModelStatistics& all) { ++all.versions[group.version->number()].batches; });
  }
}

void answer_batch(Batch batch, AdmissionControl& admission) {
  for (BatchItem& item : batch) {
    item.refusal ? admission.refuse(std::move(item.job), *item.refusal)
                 : admission.answer(std::move(item.job), item.outputs);
  }
}

}  // namespace rondel::serve
