#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "rondel/error.h"

namespace rondel {

// Matches a callable that throws an Error whose message holds all of `parts`.
template <class... Parts>
auto refuses_with(const Parts&... parts) {
  return testing::ThrowsMessage<Error>(testing::AllOf(testing::_, testing::HasSubstr(parts)...));
}

}  // namespace rondel
