#pragma once

// Boost 1.74's Asio needs this first.
#include <utility>

// Asio's fences are invisible to ThreadSanitizer, which GCC warns of. Its locks order the same
// data.
#define BOOST_ASIO_DISABLE_FENCED_BLOCK

#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>
