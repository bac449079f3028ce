#include "tools/serve/sequence_batcher.h"

#include <algorithm>
#include <string_view>
#include <unordered_set>
#include <utility>
#include <vector>

#include "tools/serve/log.h"

namespace rondel::serve {
namespace {

constexpr std::chrono::milliseconds kStoreRetryPeriod{100};

}  // namespace

SequenceBatcher::SequenceBatcher(VersionSet& versions, AdmissionControl& admission,
                                 const Options& options)
    : admission_(admission), options_(options) {
  if (!options.state_store.empty()) store_.emplace(options, admission.model, versions);
  thread_ = std::thread([this] { work(); });
}

SequenceBatcher::~SequenceBatcher() {
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
  }
  woken_.notify_one();
  thread_.join();
}

void SequenceBatcher::submit(JobPtr job) {
  {
    const std::lock_guard lock(mutex_);
    arrivals_.push_back(std::move(job));
  }
  woken_.notify_one();
}

void SequenceBatcher::forget_sequences() {
  {
    const std::lock_guard lock(mutex_);
    must_forget_ = true;
  }
  woken_.notify_one();
}

void SequenceBatcher::work() {
  while (take_arrivals()) {
    expire();
    if (!waiting_.empty()) {
      run(take_batch());
    } else if (store_) {
      store_->end_doubtful_sequences();
    }
  }
}

// Sleeps until there is something to do. Returns false once there never will be.
bool SequenceBatcher::take_arrivals() {
  std::unique_lock lock(mutex_);
  if (waiting_.empty()) {
    const auto is_woken = [&] { return !arrivals_.empty() || must_forget_ || is_stopping_; };
    const std::optional<Clock::time_point> due = store_ && store_->has_doubtful_sequences()
                                                     ? Clock::now() + kStoreRetryPeriod
                                                     : table_.next_expiry();
    if (due) {
      woken_.wait_until(lock, *due, is_woken);
    } else {
      woken_.wait(lock, is_woken);
    }
  }
  if (is_stopping_) return false;
  waiting_.splice(waiting_.end(), arrivals_);
  const bool forgets = std::exchange(must_forget_, false);
  lock.unlock();
  if (forgets) {
    table_ = {};
    admission_.count([](ModelStatistics& statistics) { statistics.open_sequences = 0; });
  }
  return true;
}

void SequenceBatcher::expire() {
  // A chunk that arrived in time finds its sequence, however long it has waited since.
  const Clock::time_point time = waiting_.empty() ? Clock::now() : waiting_.front()->arrived;
  table_.expire(time, options_.max_sequences, [&](const std::string& id, const Sequence& sequence) {
    // With a store, the sequence may well have gone on at another replica.
    log(store_ ? LogLevel::kDebug : LogLevel::kInfo, "the sequence was idle, and has expired here",
        {admission_.model, sequence.version_number, id});
    admission_.count([](ModelStatistics& statistics) {
      --statistics.open_sequences;
      ++statistics.expired;
    });
  });
}

Batch SequenceBatcher::take_batch() {
  const Clock::time_point now = Clock::now();
  std::int64_t open = table_.open_count();
  std::unordered_set<std::string_view> ids;
  Batch batch;
  batch.reserve(std::min<std::size_t>(waiting_.size(), options_.max_batch));
  for (auto job = waiting_.begin();
       job != waiting_.end() && std::ssize(batch) < options_.max_batch;) {
    if (!(*job)->socket_sequence && !ids.insert((*job)->request.sequence).second) {
      ++job;
      continue;
    }
    BatchItem& item = add_to_batch(batch, std::move(*job), now);
    job = waiting_.erase(job);
    item.attempt([&] { find_sequence(item, open); });
  }
  return batch;
}

// `open` counts the open sequences, and those that the batch may start.
void SequenceBatcher::find_sequence(BatchItem& item, std::int64_t& open) {
  const Job& job = *item.job;
  if (job.socket_sequence) {
    if (std::optional<Sequence>& own = *job.socket_sequence) item.known = &*own;
    return;
  }
  Sequence* known = table_.find(job);
  if (job.request.starts && !job.request.ends && (known == nullptr || !known->is_open) &&
      open++ >= options_.max_sequences) {
    throw Refusal(Status::kUnavailable,
                  "model {} has its limit of {} open sequences (--max-sequences)",
                  cite(admission_.model), options_.max_sequences);
  }
  if (store_) return;
  if (table_.is_start_in_doubt(job)) {
    throw Refusal(Status::kConflict, "sequence {} is known on two versions; name the one to start",
                  cite(job.request.sequence));
  }
  item.known = known;
}

void SequenceBatcher::keep_sequence(BatchItem& item) {
  const Job& job = *item.job;
  Sequence& next = *item.next;
  if (item.verdict == Verdict::kStart || !next.is_open) {
    log(LogLevel::kDebug, next.is_open ? "the sequence has started" : "the sequence has ended",
        {admission_.model, next.version_number, job.request.sequence});
  }
  if (job.socket_sequence) {
    *job.socket_sequence = std::move(next);
  } else {
    table_.put(job, store_ ? Sequence{next.version_number, next.is_open} : std::move(next));
  }
}

void SequenceBatcher::run(Batch batch) {
  std::optional<Refusal> failure;
  if (store_) failure = store_->load(batch);
  run_batch(batch, admission_);
  if (store_ && !failure) failure = store_->save();

  std::uint64_t repeats = 0;
  for (BatchItem& item : batch) {
    if (item.next) keep_sequence(item);
    repeats += !item.refusal && item.verdict == Verdict::kRepeat ? 1 : 0;
  }
  admission_.count([&](ModelStatistics& statistics) {
    statistics.repeats += repeats;
    statistics.store_failures += store_ && store_->has_failed() ? 1 : 0;
    statistics.open_sequences = table_.open_count();
  });
  if (store_) store_->end_batch();
  answer_batch(std::move(batch), admission_);
  if (failure) refuse_waiting(*failure);
}

// Otherwise each further batch would wait for the store in its turn.
void SequenceBatcher::refuse_waiting(const Refusal& refusal) {
  for (JobPtr& job : waiting_) {
    if (!job->socket_sequence) admission_.refuse(std::move(job), refusal);
  }
  waiting_.remove(nullptr);
}

}  // namespace rondel::serve
