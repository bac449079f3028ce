// What ONNX Runtime's optimisers make of a transformer encoder, as may stand before a recurrent
// layer in a tagger.
#include <algorithm>
#include <array>
#include <cmath>
#include <initializer_list>
#include <limits>

#include "onnx/ops/expansion.h"
#include "onnx/ops/op_table.h"
#include "primitives/arithmetic.h"
#include "primitives/cast.h"
#include "primitives/matmul.h"
#include "primitives/movement.h"

namespace rondel::ops {
namespace {

// 0, 1, 2 and so on along an axis of x.
ValueId places_along(OpContext& op, ValueId x, Index axis) {
  Builder& b = op.b;
  const ValueId length = lower_part(op, "Gather", {lower_part(op, "Shape", {x}), b.integer(axis)});
  return lower_part(op, "Range", {b.integer(0), length, b.integer(1)});
}

ValueId with_new_axes(OpContext& op, ValueId x, const Shape& axes) {
  return lower_part(op, "Unsqueeze", {x, op.b.integers(axes)});
}

// Which scores of [batch, heads, queries, keys] count. The mask has the number of keys in each row,
// or a 1 for each key, or for each query and key.
ValueId unmasked_scores(OpContext& op, ValueId scores, int input) {
  Builder& b = op.b;
  const ValueId mask = op.indices(input);
  if (op.rank(input) == 1) {
    if (op.dims(input)[0] != op.dims(0)[0])
      fail(ErrorCode::kUnsupported, "expected one length for each row as the mask, got {}",
           to_string(op.shape(input)));
    return less(b, places_along(op, scores, 3), with_new_axes(op, mask, {1, 2, 3}));
  }
  if (op.rank(input) > 3)
    fail(ErrorCode::kUnsupported, "expected a mask of up to 3 axes, got {}", op.rank(input));
  return less(b, b.integer(0),
              with_new_axes(op, mask, op.rank(input) == 2 ? Shape{1, 2} : Shape{1}));
}

// The queries, keys and values are each [batch, steps, heads · size]. Input 5 is added to the
// scores.
Values attend(OpContext& op, Values parts, int mask_input) {
  Builder& b = op.b;
  const auto heads = op.required<Index>("num_heads");
  for (ValueId& part : parts) {
    if (b.rank(part) != 3 || heads < 1)
      fail(ErrorCode::kUnsupported, "expected operands of 3 axes and some heads, got {} and {}",
           b.rank(part), heads);
    part = move_axis(b, lower_part(op, "Reshape", {part, b.integers({0, 0, heads, -1})}), 2, 1);
  }
  const ValueId size =
      lower_part(op, "Gather", {lower_part(op, "Shape", {parts[0]}), b.integer(3)});
  const double given = op.get<float>("scale", 0);
  const double scale = given != 0 ? given : 1 / std::sqrt(b.known(size).values<Index>()[0]);
  ValueId scores = plus_input(op, times_number(b, matmul(b, parts[0], parts[1], true), scale), 5);
  if (op.has(mask_input)) {
    const ValueId penalty = like(b, scores, op.get<float>("mask_filter_value", -10000));
    scores = add(b, scores,
                 where(b, unmasked_scores(op, scores, mask_input), like(b, scores, 0), penalty));
  }
  if (op.flag("unidirectional")) {
    const ValueId is_later =
        less(b, with_new_axes(op, places_along(op, scores, 2), {1}), places_along(op, scores, 3));
    scores = where(b, is_later, like(b, scores, std::numeric_limits<float>::lowest()), scores);
  }
  const ValueId mixed = matmul(b, lower_part(op, "Softmax", {scores}), parts[2]);
  return {lower_part(op, "Reshape", {move_axis(b, mixed, 1, 2), b.integers({0, 0, -1})})};
}

void refuse_decoding(const OpContext& op, std::initializer_list<int> past_inputs) {
  if (op.flag("do_rotary") || std::ranges::any_of(past_inputs, [&](int i) { return op.has(i); }))
    fail(ErrorCode::kUnsupported, "past keys and values and rotary embeddings are not supported");
}

Values lower_attention(OpContext& op) {
  refuse_decoding(op, {4, 6});
  const ValueId all = plus_input(op, matmul(op.b, op.floats(0), op.floats(1)), 2);
  const Index third = op.shape(1).back() / 3;
  const auto sizes = op.get<Shape>("qkv_hidden_sizes", {third, third, third});
  return attend(
      op, lower_part_fully(op, "Split", {all, op.b.integers(sizes)}, {{"axis", Index{-1}}}, 3), 3);
}

Values lower_multi_head_attention(OpContext& op) {
  refuse_decoding(op, {6, 7, 8, 9});
  Values parts{op.floats(0), op.floats(1), op.floats(2)};
  if (op.has(3)) {
    Values sizes;
    for (const ValueId part : parts)
      sizes.push_back(lower_part(op, "Shape", {part}, {{"start", Index{-1}}}));
    const Values biases =
        lower_part_fully(op, "Split", {op.floats(3), concat(op.b, sizes, 0)}, {}, 3);
    for (int i = 0; i < 3; ++i) parts[i] = add(op.b, parts[i], biases[i]);
  }
  return attend(op, parts, 4);
}

Values lower_embed_layer_norm(OpContext& op) {
  Builder& b = op.b;
  const ValueId words = op.input(0);
  const ValueId places = op.has(8) ? op.input(8) : places_along(op, words, 1);
  ValueId sum = add(b, lower_part(op, "Gather", {op.floats(2), words}),
                    lower_part(op, "Gather", {op.floats(3), places}));
  if (op.has(1)) sum = add(b, sum, lower_part(op, "Gather", {op.floats(4), op.input(1)}));
  const ValueId y = lower_part(op, "LayerNormalization", {sum, op.input(5), op.input(6)},
                               {{"epsilon", op.get<float>("epsilon", 1e-12F)}});
  // With no mask, ONNX Runtime gives lengths of 0.
  const ValueId mask = op.has(7) ? op.input(7) : times_number(b, words, 0);
  return {y, lower_part(op, "ReduceSum", {mask, b.integers({1})}, {{"keepdims", Index{0}}}), sum};
}

constexpr std::array kTransformerRows{
    OpDef{"com.microsoft.Attention", 7, lower_attention,
          "do_rotary mask_filter_value num_heads past_present_share_buffer qkv_hidden_sizes "
          "rotary_embedding_dim scale unidirectional",
          "Past keys and values, rotary embeddings, and masks with starts"},
    OpDef{"com.microsoft.EmbedLayerNormalization", 9, lower_embed_layer_norm,
          "epsilon mask_index_type"},
    OpDef{"com.microsoft.MultiHeadAttention", 10, lower_multi_head_attention,
          "mask_filter_value num_heads scale unidirectional",
          "Past or packed keys and values, and masks with starts"},
};

}  // namespace

std::span<const OpDef> transformer_operators() { return kTransformerRows; }

}  // namespace rondel::ops
