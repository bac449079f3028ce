#include "tools/serve/request_batcher.h"

#include <algorithm>
#include <system_error>
#include <utility>

namespace rondel::serve {
namespace {

// Larger requests fill the cores by themselves, and a batch would only multiply their memory.
constexpr std::int64_t kMaxBatchInputBytes = 1 << 20;

std::string queue_key(const Job& job) {
  std::string key = job.version->number();
  for (const auto& [name, tensor] : job.request.inputs) {
    const Shape& shape = tensor.shape();
    key.append(1, '/').append(reinterpret_cast<const char*>(shape.data()),
                              shape.size() * sizeof(std::int64_t));
  }
  return key;
}

}  // namespace

RequestBatcher::~RequestBatcher() {
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
  }
  woken_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void RequestBatcher::submit(JobPtr job) {
  std::string key = queue_key(*job);
  const std::size_t max_threads = job->version->session().threads();
  std::unique_lock lock(mutex_);
  const std::size_t queues = queues_.size() + (queues_.contains(key) ? 0 : 1);
  try {
    if (threads_.size() < std::min(queues, max_threads)) threads_.emplace_back([this] { work(); });
  } catch (const std::system_error& error) {
    if (threads_.empty()) {
      return admission_.refuse(
          std::move(job), Refusal(Status::kUnavailable, "cannot start a thread: {}", error.what()));
    }
  }
  const auto [queue, is_new] = queues_.try_emplace(std::move(key));
  queue->second.push_back(std::move(job));
  if (!is_new) return;
  ready_.push_back(&*queue);
  lock.unlock();
  woken_.notify_one();
}

Batch RequestBatcher::take_batch(std::list<JobPtr>& queue) const {
  const Clock::time_point now = Clock::now();
  Batch batch;
  std::int64_t bytes = 0;
  do {
    bytes += add_to_batch(batch, std::move(queue.front()), now).job->input_bytes;
    queue.pop_front();
  } while (!queue.empty() && std::ssize(batch) < options_.max_batch &&
           bytes + queue.front()->input_bytes <= kMaxBatchInputBytes);
  return batch;
}

void RequestBatcher::work() {
  std::unique_lock lock(mutex_);
  for (;;) {
    woken_.wait(lock, [&] { return !ready_.empty() || is_stopping_; });
    if (ready_.empty()) return;
    Queues::value_type* queue = ready_.front();
    ready_.pop_front();
    Batch batch = take_batch(queue->second);
    lock.unlock();
    run_batch(batch, admission_);
    answer_batch(std::move(batch), admission_);
    lock.lock();
    if (queue->second.empty()) {
      queues_.erase(queues_.find(queue->first));
    } else {
      ready_.push_back(queue);
    }
  }
}

}  // namespace rondel::serve
