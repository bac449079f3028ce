// Reads the bytes as a .npz file if they start like one, and otherwise as a .npy file.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "array_files.h"
#include "npy.h"
#include "target.h"

namespace {

std::string as_file(std::string_view bytes) {
  static const int file = memfd_create("arrays", 0);
  if (ftruncate(file, 0) != 0 || pwrite(file, bytes.data(), bytes.size(), 0) != std::ssize(bytes))
    std::abort();
  return "/proc/self/fd/" + std::to_string(file);
}

void expect_a_round_trip(const rondel::Tensor& tensor) {
  const rondel::Tensor again = rondel::cli::parse_npy(rondel::cli::to_npy(tensor));
  if (type_of(again) != type_of(tensor) || !std::ranges::equal(again.bytes(), tensor.bytes()))
    std::abort();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  rondel::NamedTensors arrays;
  try {
    arrays = bytes.starts_with("PK") ? rondel::cli::read_npz(as_file(bytes))
                                     : rondel::NamedTensors{{"", rondel::cli::parse_npy(bytes)}};
  } catch (const rondel::Error&) {
    return 0;
  }
  for (const auto& array : arrays) expect_a_round_trip(array.second);
  return 0;
}
