#pragma once

#include <cstddef>
#include <cstdint>

// Each target defines it. Any input may be refused with rondel::Error, and nothing else may happen.
// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size);
