#include "base/string_elements.h"

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "base/fail.h"

namespace rondel {

Tensor borrow_strings(std::span<const std::string> strings) {
  Tensor tensor(DType::kString, {std::ssize(strings)});
  std::ranges::transform(strings, reinterpret_cast<StringElement*>(tensor.mutable_bytes().data()),
                         [](const std::string& text) { return &text; });
  return tensor;
}

Tensor Tensor::of_strings(Shape shape, std::vector<std::string> strings) {
  if (const std::size_t needed = byte_size(DType::kString, shape) / size_of(DType::kString);
      needed != strings.size()) {
    fail(ErrorCode::kInvalidInput, "expected {} strings for shape {}, got {}", needed,
         to_string(shape), strings.size());
  }
  const auto owner = std::make_shared<std::pair<std::vector<std::string>, Tensor>>();
  owner->first = std::move(strings);
  owner->second = borrow_strings(owner->first);
  return borrow(DType::kString, std::move(shape), owner->second.bytes().data(), owner);
}

std::vector<std::string_view> Tensor::strings() const {
  expect(DType::kString);
  std::vector<std::string_view> texts(bytes_ / size_of(dtype_));
  std::transform(reinterpret_cast<const StringElement*>(data_.get()),
                 reinterpret_cast<const StringElement*>(data_.get()) + texts.size(), texts.begin(),
                 text_at);
  return texts;
}

}  // namespace rondel
