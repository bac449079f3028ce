// The memory of a large weight. Once a kernel has its own lossless copy, the pages go back to the
// system, and they are filled again from that copy if anything asks for the tensor's bytes. After
// that they stay, because whoever asked may keep the pointer.
#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <span>

#include "base/fork.h"
#include "base/function_ref.h"
#include "rondel/tensor.h"

namespace rondel {

// All of it is safe to call from many threads, and takes any tensor, with a store or not.
class WeightStore {
 public:
  // The elements of a tensor, in another form.
  class Copy {
   public:
    virtual ~Copy() = default;
    virtual void restore(std::span<std::byte> elements) const noexcept = 0;
  };
  using SharedCopy = std::shared_ptr<const Copy>;

  // Smaller tensors have few whole pages to give back.
  static constexpr std::size_t kMinBytes = std::size_t{16} * 1024;

  // Gives the tensor a store, if it is large and no other handle shares its elements. Those must
  // have been allocated by the library.
  static void adopt(Tensor& tensor);

  // The same bytes as another type. Throws Error unless the sizes agree.
  [[nodiscard]] static Tensor retyped(const Tensor& tensor, DType dtype, Shape shape);

  // Where the elements are. They may not be read from there.
  [[nodiscard]] static const std::byte* address_of(const Tensor& tensor) noexcept {
    return tensor.data_.get();
  }

  // Calls `read` with a tensor of the same elements, which it must not keep. If that returns a
  // copy, the copy takes their place.
  static void read_once(const Tensor& tensor, FunctionRef<SharedCopy(const Tensor&)> read);

  // What has taken the place of exactly these elements, or null.
  [[nodiscard]] static SharedCopy copy_of(const Tensor& tensor);

  explicit WeightStore(std::shared_ptr<std::byte> memory) noexcept : memory_(std::move(memory)) {}

 private:
  friend Tensor;

  // A list, so that each change is one store and a forked child never finds half of one.
  struct Released {
    std::span<std::byte> elements;
    SharedCopy copy;
    std::unique_ptr<Released> next;
  };

  void keep_for_ever() noexcept;
  // Both need the lock.
  void restore(FunctionRef<bool(const Released&)> is_wanted) noexcept;
  void release(std::span<std::byte> elements, SharedCopy copy);

  std::shared_ptr<std::byte> memory_;
  std::atomic<bool> is_kept_ = false;
  Mutex mutex_;
  std::unique_ptr<Released> released_;
};

}  // namespace rondel
