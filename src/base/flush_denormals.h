#pragma once

#include <cstdint>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace rondel {

// While it lives, this thread rounds to nearest, traps nothing and treats denormals as zero. A
// state that decays towards zero would otherwise slow every step, and threads in different modes
// would give different bits. The destructor restores the thread's own control and status flags.
class FlushDenormals {
 public:
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;

#if defined(__x86_64__)
  FlushDenormals() noexcept : saved_(_mm_getcsr()) { _mm_setcsr(kMode); }
  ~FlushDenormals() { _mm_setcsr(saved_); }

 private:
  static constexpr unsigned kMode = 0x9FC0;  // Flush to zero, all traps masked, denormals are zero.
  unsigned saved_;
#elif defined(__aarch64__)
  FlushDenormals() noexcept {
    asm volatile("mrs %0, fpcr\n mrs %1, fpsr" : "=r"(control_), "=r"(status_));
    asm volatile("msr fpcr, %0" : : "r"(kMode) : "memory");
  }
  ~FlushDenormals() {
    asm volatile("msr fpcr, %0\n msr fpsr, %1" : : "r"(control_), "r"(status_) : "memory");
  }

 private:
  static constexpr std::uint64_t kMode = std::uint64_t{1} << 24;  // Flush to zero.
  std::uint64_t control_ = 0;
  std::uint64_t status_ = 0;
#else
  FlushDenormals() noexcept {}  // Not defaulted, or each use would warn as an unused variable.
#endif
};

}  // namespace rondel
