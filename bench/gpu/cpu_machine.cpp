// The resident kernel on the CPU's threads. Only a block's barrier orders memory here, as on a GPU,
// so ThreadSanitizer reports any access that counts on more.
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <chrono>
#include <thread>
#include <vector>

#include "machine.h"

namespace rondel::gpu_bench {
namespace {

constexpr int kShuffleDistances = 5;

// pthread's barrier is used since std::barrier waits through a table that all its objects share,
// which would order one block after another.
struct CpuBlock {
  explicit CpuBlock(int threads) {
    pthread_barrier_init(&barrier, nullptr, threads);
    std::fill_n(reinterpret_cast<std::byte*>(&shared), sizeof(shared), std::byte{0xff});  // NaN.
  }
  ~CpuBlock() { pthread_barrier_destroy(&barrier); }
  CpuBlock(const CpuBlock&) = delete;
  CpuBlock& operator=(const CpuBlock&) = delete;

  pthread_barrier_t barrier{};
  SharedMemory shared{};
  // What each thread last offered in a shuffle, tagged with the number of that shuffle.
  Word offers[kMaxBlockThreads][kShuffleDistances][4] = {};
};

class CpuThread {
 public:
  CpuThread(CpuBlock& own, int index, int block_threads, int block, int blocks)
      : own_(own), index_(index), block_threads_(block_threads), block_(block), blocks_(blocks) {}

  int index() const { return index_; }
  int block_threads() const { return block_threads_; }
  int block() const { return block_; }
  int blocks() const { return blocks_; }

  void sync_block() { pthread_barrier_wait(&own_.barrier); }
  static void rejoin_warp() {}  // It is only for speed.

  // Relaxed: a word carries all that its reader learns.
  static Word load(const Word* word) {
    return std::atomic_ref(*const_cast<Word*>(word)).load(std::memory_order_relaxed);
  }
  static void store(Word* word, Word value) {
    std::atomic_ref(*word).store(value, std::memory_order_relaxed);
  }

  // There are far more threads than cores, so one that waits must make way.
  static void pause(std::int64_t polls) {
    std::this_thread::sleep_for(std::chrono::microseconds(500 << std::min<std::int64_t>(polls, 5)));
  }

  Quad exchange(const Quad& own, int distance) {
    const int slot = std::countr_zero(static_cast<unsigned>(distance));
    ++shuffles_;
    for (int i = 0; i < 4; ++i)
      store(&own_.offers[index_][slot][i],
            shuffles_ << 32 | std::bit_cast<std::uint32_t>(own.at[i]));
    Quad other{};
    for (int i = 0; i < 4; ++i) {
      const Word* offer = &own_.offers[index_ ^ distance][slot][i];
      for (int polls = 0; load(offer) >> 32 != shuffles_; ++polls) pause(polls);
      other.at[i] = std::bit_cast<float>(static_cast<std::uint32_t>(load(offer)));
    }
    return other;
  }

 private:
  CpuBlock& own_;
  int index_;
  int block_threads_;
  int block_;
  int blocks_;
  Word shuffles_ = 0;
};

class CpuMachine final : public Machine {
 public:
  CpuMachine(int block_threads, int max_blocks)
      : block_threads_(block_threads), max_blocks_(max_blocks) {}

  int block_threads() const override { return block_threads_; }
  int max_blocks() const override { return max_blocks_; }

  DeviceMemory upload(std::span<const std::byte> bytes) override {
    const auto copy = std::make_shared<std::vector<std::byte>>(bytes.begin(), bytes.end());
    return {copy, copy->data()};
  }

  void run(const Call& call, int blocks, const Transfers& transfers) override {
    std::ranges::copy(transfers.input, transfers.device_input);
    std::vector<std::unique_ptr<CpuBlock>> grid(blocks);
    std::vector<std::jthread> threads;
    for (int block = 0; block < blocks; ++block) {
      grid[block] = std::make_unique<CpuBlock>(block_threads_);
      for (int index = 0; index < block_threads_; ++index) {
        threads.emplace_back([&, block, index] {
          CpuThread thread(*grid[block], index, block_threads_, block, blocks);
          call.gates == 4 ? run_resident<4>(call, thread, grid[block]->shared)
                          : run_resident<3>(call, thread, grid[block]->shared);
        });
      }
    }
    threads.clear();
    std::copy_n(transfers.device_output, transfers.output.size(), transfers.output.begin());
  }

 private:
  int block_threads_;
  int max_blocks_;
};

}  // namespace

std::unique_ptr<Machine> make_cpu_machine(int block_threads, int max_blocks) {
  return std::make_unique<CpuMachine>(block_threads, max_blocks);
}

}  // namespace rondel::gpu_bench
