#include "primitives/lookup.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <memory>
#include <string>
#include <type_traits>
#include <unordered_map>
#include <utility>

#include "base/fail.h"
#include "base/string_elements.h"
#include "primitives/cast.h"
#include "primitives/cost.h"
#include "primitives/elementwise.h"

namespace rondel::ops {
namespace {

std::string_view hashable(StringElement element) noexcept { return text_at(element); }
Index hashable(Index element) noexcept { return element; }
// Every NaN is one key, and so are the two zeros.
Index hashable(double element) noexcept {
  if (std::isnan(element)) element = std::numeric_limits<double>::quiet_NaN();
  return element == 0 ? 0 : std::bit_cast<Index>(element);
}

template <class Element>
[[noreturn]] void refuse_unknown_key(Element element) {
  if constexpr (std::is_same_v<Element, StringElement>) {
    fail(ErrorCode::kInvalidInput, "expected a known category, got {}", quote(text_at(element)));
  } else {
    fail(ErrorCode::kInvalidInput, "expected a known category, got {}", element);
  }
}

// Element is StringElement, Index or double.
template <class Element>
class Lookup final : public Elementwise {
 public:
  Lookup(const Tensor& keys, Tensor values) : values_(std::move(values)) {
    const Index count = product(keys.shape());
    const auto* key = reinterpret_cast<const Element*>(keys.bytes().data());
    places_->reserve(count);
    for (Index place = 0; place < count; ++place) (*places_)[hashable(key[place])] = place;
    if (product(values_.shape()) > count) fallback_ = count;
  }

  [[nodiscard]] Kernel compile(const Signature& node, const Target& /*target*/) const override {
    const auto run = [places = places_, values = values_, fallback = fallback_,
                      count = node.out().elements(),
                      size = node.out().element_bytes()](const Call& call, Index step) {
      for (Index i = 0; i < count; ++i) {
        const Element element = call.in<Element>(0, step)[i];
        const auto found = places->find(hashable(element));
        const Index place = found != places->end() ? found->second : fallback;
        if (place < 0) refuse_unknown_key(element);
        std::copy_n(values.bytes().data() + place * size, size,
                    call.out<std::byte>(0, step) + i * size);
      }
    };
    return {.run = each_step(run), .step_ns = cost::map_ns(node.out().elements(), 1000)};
  }

  void differentiate(Backward& /*flat*/) const override {}

 private:
  using Places = std::unordered_map<decltype(hashable(Element{})), Index>;

  std::shared_ptr<Places> places_ = std::make_shared<Places>();
  Tensor values_;
  Index fallback_ = -1;
};

template <class Element>
ValueId look_up_as(Builder& b, ValueId x, const Tensor& keys, const Tensor& values, DType wide) {
  const Tensor wide_keys = b.known(cast(b, b.constant(keys), wide));
  return b.emit(Lookup<Element>(wide_keys, values), {cast(b, x, wide)},
                {values.dtype(), b.dims(x)});
}

}  // namespace

ValueId look_up(Builder& b, ValueId x, const Tensor& keys, const Tensor& values) {
  const auto kind = [](DType dtype) { return kind_of(dtype) == 'u' ? 'i' : kind_of(dtype); };
  if (kind(b.dtype(x)) != kind(keys.dtype())) {
    fail(ErrorCode::kInvalidModel, "expected elements like the keys, which are {}, got {}",
         name_of(keys.dtype()), name_of(b.dtype(x)));
  }
  if (keys.dtype() == DType::kString)
    return look_up_as<StringElement>(b, x, keys, values, DType::kString);
  return kind(keys.dtype()) == 'f' ? look_up_as<double>(b, x, keys, values, DType::kFloat64)
                                   : look_up_as<Index>(b, x, keys, values, DType::kInt64);
}

}  // namespace rondel::ops
