// Reads the bytes as a snapshot: as they are, and with the checksum that lets the reader go on.
// What it accepts must be written back the same.
#include <cstdlib>
#include <cstring>

#include "ir/fingerprint.h"
#include "rondel/error.h"
#include "session/snapshot.h"
#include "target.h"

namespace {

void read_and_write(const std::vector<std::byte>& bytes) {
  try {
    if (write_snapshot(rondel::runtime::read_snapshot(bytes)) != bytes) std::abort();
  } catch (const rondel::Error& error) {
    if (error.code() != rondel::ErrorCode::kInvalidSnapshot) throw;
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::span given = std::as_bytes(std::span(data, size));
  std::vector<std::byte> bytes(given.begin(), given.end());
  read_and_write(bytes);
  if (size < sizeof(std::uint32_t)) return 0;
  rondel::ir::Digest digest;
  digest.add(given.first(size - sizeof(std::uint32_t)));
  const std::uint32_t checksum = digest.checksum();
  std::memcpy(&bytes[size - sizeof(checksum)], &checksum, sizeof(checksum));
  read_and_write(bytes);
  return 0;
}
