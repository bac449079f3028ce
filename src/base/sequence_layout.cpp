#include "base/sequence_layout.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <utility>

#include "base/fail.h"

namespace rondel {
namespace {

constexpr Index kWordBytes = sizeof(Index);

[[noreturn]] void refuse_header() {
  fail(ErrorCode::kInvalidInput, "expected a sequence from Tensor::of_items(), got other bytes");
}

}  // namespace

SequenceLayout SequenceLayout::of(std::vector<TensorType> runs) {
  SequenceLayout layout{std::move(runs), {0}, {}};
  for (const TensorType& run : layout.runs) {
    layout.header.insert(layout.header.end(), {static_cast<Index>(run.dtype), run.rank()});
    layout.header.insert(layout.header.end(), run.shape.begin(), run.shape.end());
  }
  layout.header[0] = std::ssize(layout.header);
  layout.bytes = layout.header[0] * kWordBytes;
  for (const TensorType& run : layout.runs) {
    layout.offsets.push_back(layout.bytes);
    layout.bytes += round_up(static_cast<Index>(byte_size(run.dtype, run.shape)), kWordBytes);
    (void)byte_size(DType::kSequence, {layout.bytes});  // Refuses a sum before it can overflow.
  }
  return layout;
}

Index SequenceLayout::header_words(Index first_word, Index bytes) {
  if (first_word < 1 || first_word > bytes / kWordBytes) refuse_header();
  return first_word;
}

SequenceLayout SequenceLayout::read(std::span<const Index> header, Index bytes) {
  std::vector<TensorType> runs;
  for (auto rest = header.subspan(1); !rest.empty(); rest = rest.subspan(2 + rest[1])) {
    if (rest.size() < 2 || rest[0] < 0 || rest[0] >= static_cast<Index>(DType::kSequence) ||
        rest[1] < 1 || rest[1] > std::ssize(rest) - 2) {
      refuse_header();
    }
    runs.push_back({static_cast<DType>(rest[0]), {rest.begin() + 2, rest.begin() + 2 + rest[1]}});
  }
  SequenceLayout layout = of(std::move(runs));
  if (layout.bytes != bytes) refuse_header();
  return layout;
}

Tensor Tensor::of_items(const std::vector<Tensor>& items) {
  std::vector<TensorType> runs;
  for (const Tensor& item : items) {
    if (item.dtype() == DType::kSequence || item.dtype() != items[0].dtype()) {
      fail(ErrorCode::kInvalidInput, "expected a sequence of tensors of one type, got {} and {}",
           name_of(items[0].dtype()), name_of(item.dtype()));
    }
    if (runs.empty() || without_axis(runs.back().shape, 0) != item.shape())
      runs.push_back({item.dtype(), with_axis(item.shape(), 0, 0)});
    ++runs.back().shape[0];
  }
  const SequenceLayout layout = SequenceLayout::of(std::move(runs));
  // The first holds the bytes, and the others any strings that those point to.
  const auto owner =
      std::make_shared<std::vector<Tensor>>(1, zeros(DType::kSequence, {layout.bytes}));
  std::byte* start = owner->front().mutable_bytes().data();
  std::ranges::copy(std::as_bytes(std::span(layout.header)), start);
  auto item = items.begin();
  for (std::size_t run = 0; run < layout.runs.size(); ++run) {
    std::byte* next = start + layout.offsets[run];
    for (Index i = 0; i < layout.runs[run].shape[0]; ++i, ++item) {
      const Tensor& own =
          item->dtype() == DType::kString ? owner->emplace_back(item->clone()) : *item;
      next = std::ranges::copy(own.bytes(), next).out;
    }
  }
  return borrow(DType::kSequence, {layout.bytes}, start, owner);
}

std::vector<Tensor> Tensor::items() const {
  expect(DType::kSequence);
  const auto bytes = static_cast<Index>(bytes_);
  Shape header(1, 0);
  if (bytes >= kWordBytes) std::memcpy(header.data(), data_.get(), kWordBytes);
  header.resize(SequenceLayout::header_words(header[0], bytes));
  std::memcpy(header.data(), data_.get(), header.size() * kWordBytes);
  const SequenceLayout layout = SequenceLayout::read(header, bytes);
  std::vector<Tensor> all;
  for (std::size_t run = 0; run < layout.runs.size(); ++run) {
    const TensorType item{layout.runs[run].dtype, without_axis(layout.runs[run].shape, 0)};
    for (Index i = 0; i < layout.runs[run].shape[0]; ++i) {
      all.push_back(borrow(item.dtype, item.shape,
                           data_.get() + layout.offsets[run] + i * item.bytes(), data_));
    }
  }
  return all;
}

}  // namespace rondel
