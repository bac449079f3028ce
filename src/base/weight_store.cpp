#include "base/weight_store.h"

#include <utility>

#include "base/fail.h"
#include "base/memory.h"

namespace rondel {

void WeightStore::adopt(Tensor& tensor) {
  if (tensor.store_ != nullptr || tensor.bytes_ < kMinBytes || tensor.data_.use_count() != 1)
    return;
  const auto store = std::make_shared<WeightStore>(tensor.data_);
  tensor.data_ = {store, tensor.data_.get()};
  tensor.store_ = store.get();
}

Tensor WeightStore::retyped(const Tensor& tensor, DType dtype, Shape shape) {
  Tensor result(dtype, std::move(shape), tensor.data_);
  if (result.bytes_ != tensor.bytes_) {
    fail(ErrorCode::kInvalidInput, "expected {} bytes for {} {}, got {}", result.bytes_,
         name_of(dtype), to_string(result.shape_), tensor.bytes_);
  }
  result.store_ = tensor.store_;
  return result;
}

void WeightStore::read_once(const Tensor& tensor, FunctionRef<SharedCopy(const Tensor&)> read) {
  WeightStore* store = tensor.store_;
  if (store == nullptr) {
    (void)read(tensor);
    return;
  }
  Tensor plain = tensor;
  plain.store_ = nullptr;
  const std::span<std::byte> elements = plain.mutable_bytes();
  const auto lock = store->mutex_.lock_or_reset();
  store->restore([&](const Released& released) {
    return released.elements.data() < elements.data() + elements.size() &&
           elements.data() < released.elements.data() + released.elements.size();
  });
  SharedCopy copy = read(plain);
  if (copy && !store->is_kept_ && elements.size() >= kMinBytes)
    store->release(elements, std::move(copy));
}

WeightStore::SharedCopy WeightStore::copy_of(const Tensor& tensor) {
  if (tensor.store_ == nullptr) return nullptr;
  const auto lock = tensor.store_->mutex_.lock_or_reset();
  for (const Released* at = tensor.store_->released_.get(); at != nullptr; at = at->next.get()) {
    if (at->elements.data() == address_of(tensor) && at->elements.size() == tensor.bytes_)
      return at->copy;
  }
  return nullptr;
}

void WeightStore::keep_for_ever() noexcept {
  // Acquire: pairs with the store below, so true means that the elements are whole.
  if (is_kept_.load(std::memory_order_acquire)) return;
  const auto lock = mutex_.lock_or_reset();
  restore([](const Released&) { return true; });
  is_kept_.store(true, std::memory_order_release);
}

void WeightStore::restore(FunctionRef<bool(const Released&)> is_wanted) noexcept {
  for (std::unique_ptr<Released>* link = &released_; *link;) {
    Released& released = **link;
    if (!is_wanted(released)) {
      link = &released.next;
      continue;
    }
    released.copy->restore(released.elements);
    // The link changes first, and only then does the old entry let go of the rest.
    const std::unique_ptr<Released> done =
        std::exchange(*link, std::unique_ptr<Released>(released.next.get()));
    (void)done->next.release();  // NOLINT(bugprone-unused-return-value): the link owns it now.
  }
}

void WeightStore::release(std::span<std::byte> elements, SharedCopy copy) {
  std::unique_ptr<Released>* last = &released_;
  while (*last) last = &(*last)->next;
  *last = std::make_unique<Released>(Released{elements, std::move(copy), nullptr});
  discard_pages(elements);
}

void Tensor::keep_elements() const noexcept {
  if (data_) store_->keep_for_ever();
}

}  // namespace rondel
