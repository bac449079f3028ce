#include "tools/stress/elsewhere.h"

// Boost 1.74's Asio needs this first.
#include <utility>
//
#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>
#include <thread>

namespace rondel::stress {

void call_elsewhere(std::chrono::microseconds delay, std::function<void()> work) {
  static boost::asio::thread_pool threads(2);
  boost::asio::post(threads,
                    [due = std::chrono::steady_clock::now() + delay, work = std::move(work)] {
                      std::this_thread::sleep_until(due);
                      work();
                    });
}

}  // namespace rondel::stress
