#include "tools/serve/batcher.h"

#include <algorithm>

namespace rondel::serve {

Batcher::Batcher(Stream fresh, Ledger& ledger, const Options& options)
    : fresh_(std::move(fresh)), ledger_(ledger), options_(options) {
  if (!options.state_store.empty()) store_.emplace(options, ledger.model, ledger.version);
  thread_ = std::thread([this] { work(); });
}

Batcher::~Batcher() {
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
  }
  woken_.notify_one();
  thread_.join();
}

void Batcher::submit(JobPtr job) {
  {
    const std::lock_guard lock(mutex_);
    arrivals_.push_back(std::move(job));
  }
  woken_.notify_one();
}

void Batcher::work() {
  while (take_arrivals()) {
    expire();
    if (!ready_.empty()) run();
  }
}

// Sleeps until there is something to do. False once there never will be.
bool Batcher::take_arrivals() {
  std::unique_lock lock(mutex_);
  if (ready_.empty()) {
    const auto is_woken = [&] { return !arrivals_.empty() || is_stopping_; };
    Clock::time_point expiry = Clock::time_point::max();
    for (const Lanes* lanes : {&idle_, &ended_}) {
      if (!lanes->empty()) expiry = std::min(expiry, lanes->front().expiry);
    }
    if (expiry == Clock::time_point::max()) {
      woken_.wait(lock, is_woken);
    } else {
      woken_.wait_until(lock, expiry, is_woken);
    }
  }
  if (is_stopping_) return false;
  std::list<JobPtr> arrivals = std::exchange(arrivals_, {});
  lock.unlock();
  while (!arrivals.empty()) enqueue(arrivals);
  return true;
}

// Moves the first of them to its lane.
void Batcher::enqueue(std::list<JobPtr>& arrivals) {
  const std::string& id = arrivals.front()->request.sequence;
  Lanes::iterator lane;
  if (const auto found = by_id_.find(id); found == by_id_.end()) {
    lane = ready_.insert(ready_.end(), Lane{id});
    if (!id.empty()) by_id_.emplace(lane->id, lane);
  } else {
    lane = found->second;
    if (lane->waiting.empty()) ready_.splice(ready_.end(), lane->is_open ? idle_ : ended_, lane);
  }
  lane->waiting.splice(lane->waiting.end(), arrivals, arrivals.begin());
}

void Batcher::erase_first(Lanes& lanes) {
  by_id_.erase(lanes.front().id);
  lanes.pop_front();
}

void Batcher::expire() {
  const Clock::time_point now = Clock::now();
  while (!ended_.empty() &&
         (ended_.front().expiry <= now || std::ssize(ended_) > options_.max_sequences)) {
    erase_first(ended_);
  }
  while (!idle_.empty() && idle_.front().expiry <= now) {
    erase_first(idle_);
    ledger_.count([open = --open_](Statistics& statistics) {
      statistics.open_sequences = open;
      ++statistics.expired;
    });
  }
}

std::vector<Turn> Batcher::begin_turns(Lanes& running) {
  const Clock::time_point now = Clock::now();
  std::int64_t open = open_;
  std::vector<Turn> turns;
  turns.reserve(running.size());
  for (Lane& lane : running) {
    Job& job = *lane.waiting.front();
    job.started = now;
    const protocol::InferRequest& request = job.request;
    Turn& turn = turns.emplace_back(Turn{&job.request, &lane.sequence});
    if (request.timeout && now - job.arrived > *request.timeout) {
      turn.refusal = Refusal(Status::kTimedOut, "the request's timeout passed in the queue");
    } else if (request.starts && !request.ends && !lane.is_open &&
               open++ >= options_.max_sequences) {
      turn.refusal = Refusal(Status::kUnavailable,
                             "model {} has its limit of {} open sequences (--max-sequences)",
                             cite(ledger_.model), options_.max_sequences);
    }
  }
  return turns;
}

void Batcher::run() {
  Lanes running;
  while (!ready_.empty() && std::ssize(running) < options_.max_batch)
    running.splice(running.end(), ready_, ready_.begin());
  std::vector<Turn> turns = begin_turns(running);
  std::optional<Refusal> failure;
  try {
    store_ ? run_stored_round(turns, fresh_, *store_) : run_round(turns, fresh_);
  } catch (const std::exception& error) {
    failure = protocol::refusal_for(error);
  }

  std::uint64_t repeats = 0;
  auto lane = running.begin();
  for (Turn& turn : turns) {
    if (failure && !turn.refusal) turn.refusal = failure;
    if (!turn.refusal) {
      repeats += turn.verdict == Verdict::kRepeat ? 1 : 0;
      const bool is_open = !turn.request->ends;
      open_ += static_cast<int>(is_open) - static_cast<int>(std::exchange(lane->is_open, is_open));
    }
    if (store_) lane->sequence.reset();
    ++lane;
  }
  ledger_.count([&](Statistics& statistics) {
    ++statistics.batches;
    statistics.repeats += repeats;
    statistics.store_failures += failure && store_ ? 1 : 0;
    statistics.open_sequences = open_;
  });

  const Clock::time_point expiry = Clock::now() + ticks(options_.sequence_timeout);
  for (const Turn& turn : turns) {
    JobPtr job = std::move(running.front().waiting.front());
    running.front().waiting.pop_front();
    turn.refusal ? ledger_.refuse(std::move(job), *turn.refusal)
                 : ledger_.answer(std::move(job), turn.outputs);
    running.front().expiry = expiry;
    shelve(running);
  }
  if (failure) refuse_waiting(*failure);
}

// Each further round would wait for the store in its turn.
void Batcher::refuse_waiting(const Refusal& refusal) {
  const Clock::time_point expiry = Clock::now() + ticks(options_.sequence_timeout);
  while (!ready_.empty()) {
    for (JobPtr& job : std::exchange(ready_.front().waiting, {}))
      ledger_.refuse(std::move(job), refusal);
    ready_.front().expiry = expiry;
    shelve(ready_);
  }
}

// Moves the first lane to the list in which it now belongs.
void Batcher::shelve(Lanes& from) {
  const Lane& lane = from.front();
  if (lane.waiting.empty() && !lane.is_open && !(lane.sequence && lane.sequence->digest))
    return erase_first(from);
  Lanes& place = !lane.waiting.empty() ? ready_ : lane.is_open ? idle_ : ended_;
  place.splice(place.end(), from, from.begin());
}

}  // namespace rondel::serve
