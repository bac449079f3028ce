#include "session/snapshot.h"

#include <bit>
#include <cstring>
#include <utility>

#include "base/fail.h"
#include "ir/fingerprint.h"

namespace rondel::runtime {
namespace {

static_assert(std::endian::native == std::endian::little, "snapshots are little-endian");

constexpr std::string_view kSnapshotMagic = "RNDLSNAP";
constexpr std::uint32_t kSnapshotVersion = 1;

std::uint32_t checksum_of(std::span<const std::byte> bytes) {
  ir::Digest digest;
  digest.add(bytes);
  return digest.checksum();
}

class SnapshotWriter {
 public:
  void put_bytes(std::span<const std::byte> more) {
    bytes.insert(bytes.end(), more.begin(), more.end());
  }
  template <class T>
  void put(std::type_identity_t<T> number) {
    put_bytes(std::as_bytes(std::span(&number, 1)));
  }
  void put_text(std::string_view text) {
    put<std::uint32_t>(text.size());
    put_bytes(std::as_bytes(std::span(text)));
  }

  std::vector<std::byte> bytes;
};

class SnapshotReader {
 public:
  explicit SnapshotReader(std::span<const std::byte> bytes) : rest_(bytes) {}

  std::span<const std::byte> take_bytes(std::size_t count) {
    if (count > rest_.size())
      fail(ErrorCode::kInvalidSnapshot, "it ends {} bytes early", count - rest_.size());
    return std::exchange(rest_, rest_.subspan(count)).first(count);
  }
  template <class T>
  T take() {
    T number{};
    std::memcpy(&number, take_bytes(sizeof(T)).data(), sizeof(T));
    return number;
  }
  std::string take_text(std::size_t count) {
    return {reinterpret_cast<const char*>(take_bytes(count).data()), count};
  }

  Snapshot::State take_state() {
    Snapshot::State state;
    state.input = take_text(take<std::uint32_t>());
    state.output = take_text(take<std::uint32_t>());
    const auto kind = take<char>();
    const DType dtype = dtype_from_kind(kind, take<std::uint8_t>());
    Shape shape(take<std::uint8_t>());
    for (std::int64_t& extent : shape) extent = take<std::int64_t>();
    state.value = Tensor::copy_bytes(dtype, shape, take_bytes(byte_size(dtype, shape)));
    return state;
  }

  [[nodiscard]] std::size_t left() const noexcept { return rest_.size(); }

 private:
  std::span<const std::byte> rest_;
};

Snapshot parse_snapshot(std::span<const std::byte> bytes) {
  SnapshotReader reader(bytes);
  const std::string start = reader.take_text(std::min(bytes.size(), kSnapshotMagic.size()));
  if (start != kSnapshotMagic) {
    fail(ErrorCode::kInvalidSnapshot, "expected one that starts {}, got {} bytes starting {}",
         quote(kSnapshotMagic), bytes.size(), quote(start));
  }
  const std::size_t checked = bytes.size() - sizeof(std::uint32_t);
  if (checksum_of(bytes.first(checked)) !=
      SnapshotReader(bytes.subspan(checked)).take<std::uint32_t>()) {
    fail(ErrorCode::kInvalidSnapshot, "its checksum is wrong, so it is damaged or cut short");
  }
  if (const auto version = reader.take<std::uint32_t>(); version != kSnapshotVersion) {
    fail(ErrorCode::kInvalidSnapshot,
         "it is of format version {}, and this release reads version {}", version,
         kSnapshotVersion);
  }
  Snapshot snapshot{reader.take<std::uint64_t>(), {}};
  for (auto count = reader.take<std::uint32_t>(); count > 0; --count)
    snapshot.states.push_back(reader.take_state());
  if (reader.left() != sizeof(std::uint32_t))
    fail(ErrorCode::kInvalidSnapshot, "its states do not end where its checksum begins");
  return snapshot;
}

}  // namespace

std::vector<std::byte> write_snapshot(const Snapshot& snapshot) {
  SnapshotWriter writer;
  writer.put_bytes(std::as_bytes(std::span(kSnapshotMagic)));
  writer.put<std::uint32_t>(kSnapshotVersion);
  writer.put<std::uint64_t>(snapshot.fingerprint);
  writer.put<std::uint32_t>(snapshot.states.size());
  for (const auto& [input, output, value] : snapshot.states) {
    writer.put_text(input);
    writer.put_text(output);
    writer.put<char>(kind_of(value.dtype()));
    writer.put<std::uint8_t>(size_of(value.dtype()));
    writer.put<std::uint8_t>(value.shape().size());
    writer.put_bytes(std::as_bytes(std::span(value.shape())));
    writer.put_bytes(value.bytes());
  }
  writer.put<std::uint32_t>(checksum_of(writer.bytes));
  return std::move(writer.bytes);
}

Snapshot read_snapshot(std::span<const std::byte> bytes) {
  try {
    return parse_snapshot(bytes);
  } catch (const Error& error) {
    fail(ErrorCode::kInvalidSnapshot, "cannot restore the snapshot: {}", error.what());
  }
}

}  // namespace rondel::runtime
