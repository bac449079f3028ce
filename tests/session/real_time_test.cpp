// What a warm call may not do: allocate, lock, or call the kernel.
#include <gtest/gtest.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <new>
#include <thread>

#include "rondel/c_api.h"
#include "rondel/session.h"

namespace {

std::atomic<std::int64_t> allocations;
std::atomic<std::int64_t> releases;
std::atomic<std::int64_t> live_bytes;
std::atomic<std::int64_t> locks;

void* allocate(std::size_t bytes, std::align_val_t alignment = std::align_val_t{16}) {
  void* memory = nullptr;
  if (posix_memalign(&memory, static_cast<std::size_t>(alignment), bytes) != 0) std::abort();
  ++allocations;
  live_bytes += static_cast<std::int64_t>(malloc_usable_size(memory));
  return memory;
}

void release(void* memory) noexcept {
  ++releases;
  live_bytes -= static_cast<std::int64_t>(malloc_usable_size(memory));
  std::free(memory);
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier,readability-*): the language and the linker name these.
void* operator new(std::size_t bytes) { return allocate(bytes); }
void* operator new(std::size_t bytes, const std::nothrow_t&) noexcept { return allocate(bytes); }
void* operator new(std::size_t bytes, std::align_val_t to) { return allocate(bytes, to); }
void* operator new(std::size_t bytes, std::align_val_t to, const std::nothrow_t&) noexcept {
  return allocate(bytes, to);
}
void operator delete(void* memory) noexcept { release(memory); }
void operator delete(void* memory, std::size_t) noexcept { release(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { release(memory); }
void operator delete(void* memory, std::size_t, std::align_val_t) noexcept { release(memory); }

extern "C" int __real_pthread_mutex_lock(pthread_mutex_t* mutex);
extern "C" int __wrap_pthread_mutex_lock(pthread_mutex_t* mutex) {
  ++locks;
  return __real_pthread_mutex_lock(mutex);
}
// NOLINTEND(bugprone-reserved-identifier,readability-*)

namespace rondel {
namespace {

struct Counts {
  std::int64_t allocations, releases, locks;
  bool operator==(const Counts&) const = default;
};

template <class Work>
Counts counted(const Work& work) {
  const Counts before{allocations, releases, locks};
  work();
  return {allocations - before.allocations, releases - before.releases, locks - before.locks};
}

struct Case {
  const char* name;
  const char* file;
  const char* input;
  Shape shape;
};

class RealTime : public testing::TestWithParam<Case> {
 protected:
  void SetUp() override {
    path = std::filesystem::path(RONDEL_ROOT) / GetParam().file;
    if (!exists(path)) GTEST_SKIP() << path << " does not exist";
    session.emplace(path, SessionOptions{.threads = 1});
    feeds[GetParam().input] = Tensor::zeros(DType::kFloat32, GetParam().shape);
    if (session->get_inputs().back().name == "sr")
      feeds["sr"] = Tensor::copy_of<std::int64_t>({}, {16000});
    for (const auto& [name, tensor] : feeds)
      inputs.push_back({name, tensor.dtype(), tensor.shape(), tensor.bytes().data()});
  }

  // On another thread, as a host would.
  Stream prepared() {
    Stream stream = session->stream();
    std::thread([&] { types = stream.prepare(inputs); }).join();
    // With a stride, the length of the outputs varies, so only the state is advanced.
    if (GetParam().name == std::string_view("strided")) return stream;
    for (const auto& [name, type] : types) {
      Tensor& tensor = results[name] = Tensor(type.dtype, type.shape);
      outputs.push_back({name, type.dtype, type.shape, tensor.mutable_bytes().data()});
    }
    return stream;
  }

  void push_and_reset(Stream& stream) const {
    for (int push = 0; push < 12; ++push) {
      stream.push_into(inputs, outputs);
      if (push == 6) stream.reset();
    }
  }

  std::filesystem::path path;
  std::optional<Session> session;
  NamedTensors feeds;
  NamedTensors results;
  std::map<std::string, TensorType> types;
  std::vector<InputBuffer> inputs;
  std::vector<OutputBuffer> outputs;
};

TEST_P(RealTime, APreparedPushNeitherAllocatesNorLocks) {
  std::optional<Stream> stream;
  const Counts preparing = counted([&] { stream = prepared(); });
  ASSERT_TRUE(preparing.allocations > 0 && preparing.locks > 0) << "the counters count";
  EXPECT_EQ(counted([&] { push_and_reset(*stream); }), Counts{});
  stream->restore(stream->snapshot());
  EXPECT_EQ(counted([&] { push_and_reset(*stream); }), Counts{});
}

TEST_P(RealTime, AWarmPushNeedsNoPreparing) {
  Stream stream = session->stream();
  for (int round = 0; round < 2; ++round) push_and_reset(stream);
  EXPECT_EQ(counted([&] { push_and_reset(stream); }), Counts{});
}

TEST_P(RealTime, APreparedPushMakesNoSystemCall) {
  constexpr int kNoFilters = 3;
  Stream stream = prepared();
  const pid_t child = fork();
  if (child == 0) {
    // Any call but the one that ends the child kills it.
    std::array<sock_filter, 4> rules{
        {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL)}};
    const sock_fprog filter{rules.size(), rules.data()};
    const bool filtered = prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
                          prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0;
    push_and_reset(stream);
    syscall(SYS_exit_group, filtered ? 0 : kNoFilters);
  }
  int status = -1;
  waitpid(child, &status, 0);
  if (WIFEXITED(status) && WEXITSTATUS(status) == kNoFilters) GTEST_SKIP() << "no seccomp filters";
  EXPECT_EQ(status, 0);
}

TEST_P(RealTime, TheCInterfaceKeepsTheContract) {
  rondel_session* own = nullptr;
  rondel_stream* stream = nullptr;
  rondel_tensors* places = nullptr;
  std::vector<rondel_tensor> given;
  for (auto& [name, tensor] : feeds) {
    given.push_back({name.c_str(), static_cast<rondel_dtype>(tensor.dtype()), tensor.shape().size(),
                     tensor.shape().data(), tensor.mutable_bytes().data()});
  }
  ASSERT_EQ(rondel_session_open(path.c_str(), 1, nullptr, nullptr, &own), RONDEL_OK);
  ASSERT_EQ(rondel_stream_open(own, nullptr, 0, &stream), RONDEL_OK);
  ASSERT_EQ(rondel_stream_prepare(stream, given.data(), given.size(), &places), RONDEL_OK);
  rondel_status status = -1;
  const Counts counts = counted([&] {
    status = rondel_stream_push_into(stream, given.data(), given.size(),
                                     rondel_tensors_entries(places), rondel_tensors_count(places));
  });
  EXPECT_EQ(status, RONDEL_OK);
  EXPECT_EQ(counts, Counts{});
  rondel_tensors_free(places);
  rondel_stream_close(stream);
  rondel_session_close(own);
}

TEST_P(RealTime, AnOpenStreamCostsItsStateAndUnderAKilobyte) {
  constexpr int kStreams = 50;
  Stream first = session->stream();
  for (int round = 0; round < 2; ++round) first.push(feeds);
  const std::int64_t before = live_bytes;
  std::vector<Stream> streams;
  while (streams.size() < kStreams) streams.emplace_back(session->stream()).push(feeds);
  const std::int64_t each = (live_bytes - before) / kStreams;
  // A snapshot has the state, and some 60 bytes for each part of it.
  EXPECT_LT(each, std::ssize(first.snapshot()) + 256);
}

TEST_P(RealTime, AWarmRunAllocatesOnlyItsOutputs) {
  for (const TensorInfo& input : session->get_inputs()) {
    Shape shape;
    for (const Dimension& dimension : *input.shape)
      shape.push_back(dimension.extent.value_or(GetParam().shape[0]));
    feeds.try_emplace(input.name, Tensor::zeros(input.dtype, shape));
  }
  for (const int threads : {1, 2}) {
    const Session own(path, {.threads = threads});
    const std::vector<Tensor> expected = own.run(feeds);
    (void)own.run(feeds);
    const Counts for_outputs = counted([&] {
      std::vector<Tensor> alike;
      alike.reserve(expected.size());
      for (const Tensor& output : expected) alike.emplace_back(output.dtype(), output.shape());
    });
    EXPECT_EQ(counted([&] { (void)own.run(feeds); }).allocations, for_outputs.allocations);
  }
}

INSTANTIATE_TEST_SUITE_P(
    Models, RealTime,
    testing::Values(Case{"sample", "examples/demo/morse.onnx", "signal", {1, 1, 1}},
                    Case{"chunk", "examples/demo/morse.onnx", "signal", {128, 1, 1}},
                    Case{"strided", "tests/golden/causal.onnx", "x", {1, 2, 3}},
                    Case{"silero", "../shared/models/silero_vad/model.onnx", "input", {2, 576}},
                    Case{"gtcrn", "../shared/models/gtcrn/model.onnx", "mix", {1, 257, 1, 2}}),
    [](const auto& own) { return own.param.name; });

}  // namespace
}  // namespace rondel
