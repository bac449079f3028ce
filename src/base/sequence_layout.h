// How the items of a sequence lie in the bytes of a tensor of kSequence. As one block of bytes, a
// sequence goes into and out of a plan as any other tensor does.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "base/tensor_type.h"

namespace rondel {

// The header is int64 words: how many of them there are, and then each run's element type, rank and
// extents. A run is [count, ...], that many items of one shape. The runs' elements follow, each
// run starting at a whole word.
struct SequenceLayout {
  std::vector<TensorType> runs;
  Shape header;
  Shape offsets;  // Of the runs, in bytes.
  Index bytes = 0;

  [[nodiscard]] static SequenceLayout of(std::vector<TensorType> runs);
  // How long the header of a sequence of that size is, from its first word. This and read() throw
  // Error if the header does not describe that many bytes.
  [[nodiscard]] static Index header_words(Index first_word, Index bytes);
  [[nodiscard]] static SequenceLayout read(std::span<const Index> header, Index bytes);
};

}  // namespace rondel
