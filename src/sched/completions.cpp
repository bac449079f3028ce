#include "sched/completions.h"

#include <memory>

#include "base/fail.h"
#include "sched/inspector.h"

namespace rondel::sched {
namespace {

std::exception_ptr error_for_dropping() noexcept {
  try {
    fail(ErrorCode::kOperatorFailed, "its completion was dropped without being called");
  } catch (...) {  // That, or a lack of memory for it.
    return std::current_exception();
  }
}

}  // namespace

class Completions::Ticket {
 public:
  Ticket(Completions& owner, const OpTask& task) : owner_(owner), task_(task) {
    const std::lock_guard lock(owner.mutex_);
    std::vector<Report>& reports = owner.reports_;
    if (reports.capacity() <= reports.size() + owner.pending_)
      reports.reserve(2 * reports.capacity() + 1);
    ++owner.pending_;
  }
  Ticket(const Ticket&) = delete;
  Ticket& operator=(const Ticket&) = delete;

  ~Ticket() {
    if (reported_.test(std::memory_order_relaxed)) return;  // Relaxed: this is the last owner.
    // Moved, so that two threads never hold one exception object.
    report(thrown ? std::move(thrown) : error_for_dropping());
  }

  void report(std::exception_ptr error) noexcept {
    if (reported_.test_and_set(std::memory_order_relaxed))
      return;  // Relaxed: the lock orders data.
    const std::lock_guard lock(owner_.mutex_);
    owner_.reports_.push_back({task_, std::move(error)});
    owner_.waiting_.fetch_add(1, std::memory_order_seq_cst);  // Seq_cst: pairs with any().
    racy_point(RacyPoint::kReport);
    if (owner_.arrived_) owner_.arrived_();
    if (--owner_.pending_ == 0) owner_.all_reported_.notify_all();
  }

  std::exception_ptr thrown;  // By the operator as it started.

 private:
  Completions& owner_;
  OpTask task_;
  std::atomic_flag reported_;
};

void Completions::start(const OpTask& task, FunctionRef<void(const Completion&)> begin) {
  const auto ticket = std::make_shared<Ticket>(*this, task);
  try {
    begin([ticket](std::exception_ptr error) { ticket->report(std::move(error)); });
  } catch (...) {
    // A copy, so that two threads never hold one exception object.
    ticket->thrown = std::make_exception_ptr(current_error("as it started"));
    throw;
  }
}

std::optional<Completions::Report> Completions::take() {
  if (!any()) return std::nullopt;
  const std::lock_guard lock(mutex_);
  if (reports_.empty()) return std::nullopt;
  Report report = std::move(reports_.back());
  reports_.pop_back();
  waiting_.fetch_sub(1, std::memory_order_relaxed);  // Relaxed: under the lock.
  return report;
}

void Completions::wait_for_all() {
  std::unique_lock lock(mutex_);
  all_reported_.wait(lock, [&] { return pending_ == 0; });
}

}  // namespace rondel::sched
