// Session::run_async for Boost.Asio. This header is optional, and the only one that needs Boost.
#pragma once

// Boost 1.74's Asio needs this first.
#include <utility>
//
#include <boost/asio/associated_executor.hpp>
#include <boost/asio/async_result.hpp>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>
#include <exception>
#include <memory>
#include <vector>

#include "rondel/session.h"

namespace rondel {

// Takes any completion token, for void(std::exception_ptr, std::vector<Tensor>). The handler runs
// on its associated executor, whose context is kept from running out of work until then.
template <class Token>
auto async_run(const Session& session, NamedTensors feeds, RunOptions options, Token&& token) {
  // NOLINTBEGIN(performance-unnecessary-value-param): both are moved, which a template hides.
  const auto initiate = [](auto handler, const Session& own, NamedTensors own_feeds,
                           RunOptions own_options) {
    const auto executor = boost::asio::get_associated_executor(handler);
    // A handler may be move-only, and a RunCallback must be copyable.
    using Waiting = std::pair<decltype(handler), decltype(boost::asio::make_work_guard(executor))>;
    auto waiting =
        std::make_shared<Waiting>(std::move(handler), boost::asio::make_work_guard(executor));
    const auto done = [waiting](std::exception_ptr error, std::vector<Tensor> outputs) {
      const auto work = std::move(waiting->second);
      boost::asio::post(work.get_executor(),
                        [handler = std::move(waiting->first), error = std::move(error),
                         outputs = std::move(outputs)]() mutable {
                          std::move(handler)(std::move(error), std::move(outputs));
                        });
    };
    own.run_async(std::move(own_feeds), done, std::move(own_options));
  };
  // NOLINTEND(performance-unnecessary-value-param)
  return boost::asio::async_initiate<Token, void(std::exception_ptr, std::vector<Tensor>)>(
      initiate, token, Session(session), std::move(feeds), std::move(options));
}

template <class Token>
auto async_run(const Session& session, NamedTensors feeds, Token&& token) {
  return async_run(session, std::move(feeds), RunOptions{}, std::forward<Token>(token));
}

}  // namespace rondel
