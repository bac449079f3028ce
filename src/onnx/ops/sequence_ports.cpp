#include "onnx/ops/sequence_ports.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/fail.h"
#include "base/sequence_layout.h"
#include "primitives/cast.h"
#include "primitives/cost.h"
#include "primitives/plain.h"

namespace rondel::ops {
namespace {

// The bytes from `offset` on, as a tensor of that type.
ValueId read_packed(Builder& b, ValueId packed, Index offset, const TensorType& type) {
  const auto run = [offset, bytes = type.bytes()](const Call& call, Index step) {
    std::copy_n(call.in<std::byte>(0, step) + offset, bytes, call.out<std::byte>(0, step));
  };
  return b.emit(plain_primitive(run, cost::map_ns(type.elements())), {packed}, type);
}

void check_items(DType dtype, const TensorInfo& declared, ErrorCode code, const char* role) {
  if (dtype == declared.item_dtype) return;
  fail(code, "{} {}: expected {}, got items of {}", role, quote(declared.name),
       describe_type(declared), name_of(dtype));
}

}  // namespace

ValueId unpack_sequence(Builder& b, ValueId packed, const TensorInfo& declared) {
  const Index bytes = b.type(packed).bytes();
  const auto words = [&](Index count) {
    return b.known(read_packed(b, packed, 0, {DType::kInt64, {count}}));
  };
  const Index first = bytes < Index{sizeof(Index)} ? 0 : words(1).values<Index>()[0];
  const Tensor header = words(SequenceLayout::header_words(first, bytes));
  const SequenceLayout layout = SequenceLayout::read(header.values<Index>(), bytes);
  Sequence sequence;
  for (std::size_t i = 0; i < layout.runs.size(); ++i) {
    check_items(layout.runs[i].dtype, declared, ErrorCode::kInvalidInput, "input");
    sequence.runs.push_back(widened(b, read_packed(b, packed, layout.offsets[i], layout.runs[i])));
  }
  return b.sequence(std::move(sequence));
}

ValueId pack_sequence(Builder& b, ValueId sequence, const TensorInfo& declared) {
  const Sequence* contents = b.sequence_of(sequence);
  if (contents == nullptr || contents->is_nothing) {
    fail(ErrorCode::kInvalidModel, "output {}: expected a sequence, got {}", quote(declared.name),
         contents == nullptr ? "a tensor" : "an empty optional");
  }
  Values runs = contents->runs;
  std::vector<TensorType> types;
  for (ValueId& run : runs) {
    if (declared.item_dtype == DType::kFloat16 && b.dtype(run) == DType::kFloat32)
      run = cast(b, run, DType::kFloat16);
    check_items(b.dtype(run), declared, ErrorCode::kInvalidModel, "output");
    types.push_back(b.type(run));
  }
  const SequenceLayout layout = SequenceLayout::of(std::move(types));
  const auto write = [layout](const Call& call, Index step) {
    auto* to = call.out<std::byte>(0, step);
    std::fill_n(to, layout.bytes, std::byte{0});
    std::ranges::copy(std::as_bytes(std::span(layout.header)), to);
    for (int i = 0; i < std::ssize(layout.runs); ++i)
      std::copy_n(call.in<std::byte>(i, step), layout.runs[i].bytes(), to + layout.offsets[i]);
  };
  runs.push_back(b.scalar(0));  // A primitive needs an input, even for an empty sequence.
  return b.emit(plain_primitive(write, cost::map_ns(layout.bytes)), std::move(runs),
                {DType::kSequence, {layout.bytes}});
}

}  // namespace rondel::ops
