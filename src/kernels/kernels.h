// Float arithmetic on pointers, as one table for each instruction set. Strides count floats and may
// be negative. Within one table an output's bits depend only on its own inputs, never on how the
// work was tiled or divided, which is what makes results the same for any number of threads.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "base/integers.h"

namespace rondel::kernels {

template <class T>
struct Rows {
  T* data = nullptr;
  Index stride = 0;
};
using In = Rows<const float>;
using Out = Rows<float>;

// How packed weights are stored. Sums and activations stay float, except that integers also round
// the other operand of a product, a row at a time. The first four are those that a session can ask
// for.
enum class Precision : std::uint8_t {
  kFp32,
  kF16,
  kBf16,
  kInt8IfEven,  // Never stored: it is kInt8 for weights that look as if they bear it, or else kF16.
  kInt8,
  kInt16,
};

[[nodiscard]] constexpr bool rounds_rows(Precision precision) noexcept {
  return precision == Precision::kInt8 || precision == Precision::kInt16;
}

// A product of integers rounds its rows on the stack, which bounds their length.
inline constexpr Index kMaxInt8Depth = 8192;
inline constexpr Index kMaxInt16Depth = kMaxInt8Depth / 2;
// In int16 a row and a column are scaled to at most these Euclidean lengths. A sum is no larger
// than their product, which leaves room in 32 bits for the rounding of both.
inline constexpr float kInt16RowLength = 32700;
inline constexpr float kInt16ColumnLength = 65000;

// Where one row of a product is, in floats from the start of `a` and of `c`.
struct RowPlace {
  Index a;
  Index c;
};

// c = bias + a · weights, for some of the columns.
struct Gemm {
  In a{};
  const void* weights = nullptr;  // From pack_weights(), or narrow_weights().
  const float* bias = nullptr;    // Null, or padded to whole panels.
  Out c{};
  Index rows = 0;
  Index depth = 0;
  Range columns{};  // Must begin on a panel.
  // Takes the panels last to first. Alternating this reuses what the cache holds from the last
  // call.
  bool backwards = false;
  const RowPlace* places = nullptr;  // If set, one for each row, in place of the strides.
  // Set only for weights that are not packed. One of the two is then 1.
  Index depth_stride = 0;
  Index column_stride = 0;
};
using GemmFunction = void (*)(const Gemm&) noexcept;

// c = a · b, on dense matrices.
struct Float64Gemm {
  const double* a = nullptr;
  const double* b = nullptr;
  double* c = nullptr;
  Index rows = 0;
  Index depth = 0;
  Index columns = 0;
};

// A product with so few columns would leave most lanes idle, so it has a kernel whose lanes run
// along the depth. That sums in another order.
inline constexpr Index kMaxDotColumns = 2;
inline constexpr Index kMaxDotDepth = 512;

// The cells. A state is [rows, width], its width padded to whole vectors. Gates are
// [rows, gates · width], interleaved a vector at a time so that a range of units is contiguous.
enum class CellKind : std::uint8_t {
  kLstm,      // Gates i, o, f, c. In: h, c. Out: h, c.
  kGru,       // Gates z, r, n, where r scales the product. In: h. Out: h.
  kGruReset,  // Where r scales the state, the first half: gates z, r. In: h. Out: r·h, z.
  kGruBlend,  // And the second half: gate n. In: r·h, z, h. Out: h.
  kTanh,      // One gate. In: h. Out: h.
};

[[nodiscard]] constexpr Index gate_count(CellKind kind) noexcept {
  if (kind == CellKind::kLstm) return 4;
  if (kind == CellKind::kGru) return 3;
  return kind == CellKind::kGruReset ? 2 : 1;
}

// A step's gradients are those of its outputs times these many slopes for each unit, which are laid
// out as gates are.
[[nodiscard]] constexpr Index slope_count(CellKind kind) noexcept {
  if (kind == CellKind::kLstm) return 6;
  if (kind == CellKind::kGru) return 5;
  return kind == CellKind::kTanh ? 1 : 3;
}

// A cell of up to this many units sums its even and its odd rows of weights apart, which halves the
// chain of dependent additions. A larger one has enough other sums to keep the processor busy.
template <class V>
inline constexpr Index kMaxSplitDepth = V::kLanes > 8 ? V::kLanes : 8;

// One step for some of the units: the product of in[0] and the weights, then the gates.
struct CellStep {
  CellKind kind = CellKind::kLstm;
  const float* projected = nullptr;  // The input's share of the gates.
  const float* in[3] = {};
  float* out[2] = {};
  const void* weights = nullptr;
  const float* bias = nullptr;  // Added to the product. Null, or padded to whole panels.
  Out product{};                // Scratch, of whole panels.
  Index rows = 0;
  Index depth = 0;  // The units before padding.
  Index width = 0;
  Range units{};  // Must begin on a panel.
  bool backwards = false;
  const RowPlace* places = nullptr;  // If set, where each row is in a state and in `product`.
  GemmFunction gemm = nullptr;       // For the weights' precision. Null for float.
  float* slopes = nullptr;           // If set, it gets what a CellStepBack needs.
};

// Consecutive steps of one row of a small cell with float weights. It gives the bits of a CellStep
// for each. Strides are from one step to the next.
struct CellBlock {
  In input{};  // The input's share of the gates, or with `input_weights` the input itself.
  const float* in[2] = {};  // The states before the first step.
  Out out[2] = {};
  const float* weights = nullptr;
  const float* bias = nullptr;
  Index depth = 0;
  Index steps = 0;
  // If set, the input's share is the product of a Gemm with these.
  const float* input_weights = nullptr;
  const float* input_bias = nullptr;
  Index features = 0;
};
using CellBlockFunction = void (*)(const CellBlock&) noexcept;

// The gates of one step backwards, for some of the units of one row. All but `slopes` are the
// gradients of what CellStep has under the same name.
struct CellStepBack {
  CellKind kind = CellKind::kLstm;
  const float* slopes = nullptr;
  const float* out[2] = {};
  const float* more = nullptr;  // If set, a second term of out[0].
  float* projected = nullptr;
  float* product = nullptr;  // Only for kGru. For the others it equals `projected`.
  float* in[3] = {};         // in[0] lacks the product's share, and only a GRU's is written.
  Range units{};             // Of whole vectors.
};

// c = aᵀ · b, for some of its rows and columns: the sum of `count` outer products.
struct OuterSum {
  static constexpr Index kChunk = 256;  // Rows of `a` and `b` that are summed apart, then added.
  static constexpr Index kBand = 48;
  static constexpr Index kBlock = 256;
  static constexpr Index kScratchFloats = kChunk * (kBand + kBlock);

  In a{};
  In b{};
  float* c = nullptr;
  const Index* c_rows = nullptr;  // For each column of `a`, where its row of c starts, or -1.
  Index count = 0;                // At least 1.
  Range rows{};
  Range columns{};
  float* scratch = nullptr;
};

// y[f, p] = bias[f] + Σ_t weights[f, t] · x[offsets[t] + p]: a convolution over flattened planes.
struct Correlation {
  const float* x = nullptr;
  const Index* offsets = nullptr;
  const float* weights = nullptr;
  const float* bias = nullptr;  // May be null.
  Out y{};
  Index filters = 0;
  Index taps = 0;
  Index positions = 0;      // At least one vector.
  Index weight_stride = 0;  // From one filter to the next.
  Index bias_stride = 1;
};

// y[c, r] = x[r, c] in each of some planes. It keeps every bit, so it serves any type of 4 bytes.
struct Transposition {
  In x{};
  Out y{};
  Index rows = 0;
  Index columns = 0;
  Index planes = 1;
  Index x_plane_stride = 0;
  Index y_plane_stride = 0;
};

// A dense [outer, length, inner], to be reduced along its middle axis to [outer, inner].
struct Slabs {
  const float* data = nullptr;
  Index outer = 0;
  Index length = 0;
  Index inner = 0;
  Range columns{};  // The part of `inner` to work on.
};

// Positions are counted in floats, which are exact this far.
inline constexpr Index kLongestSearch = Index{1} << 24;

// See windows.h.
struct Depthwise;
struct Epilogue;
struct Pooling;
struct WinogradTiles;

enum class UnaryKind : std::uint8_t {
  kIdentity,
  kAbs,
  kAcos,
  kAffine,  // alpha·x + beta
  kAsin,
  kAtan,
  kCeil,
  kClip,  // To [alpha, beta].
  kCos,
  kElu,
  kErf,
  kExp,
  kFloor,
  kGelu,
  kHardSigmoid,  // alpha·x + beta, clipped to [0, 1].
  kHardSwish,    // x times that.
  kLeakyRelu,
  kLog,
  kNeg,
  kReciprocal,
  kRelu,
  kRound,       // Ties go to even.
  kScaledTanh,  // alpha·tanh(beta·x)
  kSigmoid,
  kSign,
  kSin,
  kSoftplus,
  kSoftsign,
  kSqrt,
  kSquare,
  kSwish,  // x·sigmoid(x)
  kTanh,
  kThresholdedRelu,
};
inline constexpr int kUnaryKinds = static_cast<int>(UnaryKind::kThresholdedRelu) + 1;

struct Unary {
  UnaryKind kind = UnaryKind::kIdentity;
  float alpha = 0;
  float beta = 0;
};

enum class BinaryKind : std::uint8_t { kAdd, kSub, kMul, kDiv, kMin, kMax, kPRelu };

struct BinaryInput {
  In rows{};
  bool one_per_row = false;
};

// A function of one or two inputs over a plane of floats.
struct PlaneMap {
  Unary unary{};
  bool is_binary = false;
  BinaryKind binary = BinaryKind::kAdd;
  Index rows = 0;
  Index columns = 0;
  Index row_strides[2] = {};  // Of the inputs. The output is dense.
  bool one_per_row[2] = {};
};

// One of a run of maps. Each operand is `offset` floats into one of the run's bases.
struct MapInstruction {
  struct Operand {
    int base = 0;
    Index offset = 0;
  };
  PlaneMap map;
  Operand inputs[2];
  Operand output;
};

struct LayerNorm {
  const float* scale = nullptr;
  const float* shift = nullptr;
  float epsilon = 0;
};

// The row-wise kernels may write in place.
struct Kernels {
  const char* name;
  Index lanes;
  GemmFunction gemm;
  GemmFunction gemm_f16;
  GemmFunction gemm_bf16;
  GemmFunction gemm_int8;
  GemmFunction gemm_vnni;  // Or null. It replaces gemm_int8 if the processor can run it.
  GemmFunction gemm_int16;
  GemmFunction gemm_int16_vnni;  // Likewise.
  GemmFunction gemm_dots;        // For float weights within kMaxDotColumns and kMaxDotDepth.
  GemmFunction gemm_unpacked;
  void (*gemm_float64)(const Float64Gemm&) noexcept;
  void (*cell)(const CellStep&) noexcept;
  // Null unless there is a kernel for that kind and size.
  CellBlockFunction (*cell_block)(CellKind, Index units) noexcept;
  void (*correlate)(const Correlation&) noexcept;
  void (*unary)(const Unary&, In x, Out y, Index rows, Index columns) noexcept;
  void (*binary)(BinaryKind, const BinaryInput& a, const BinaryInput& b, Out y, Index rows,
                 Index columns) noexcept;
  void (*map_run)(const MapInstruction*, Index count, float* const* bases) noexcept;
  // With kAdd, kMul, kMin or kMax, and then multiplied by `scale`.
  void (*reduce)(BinaryKind, const Slabs& x, float scale, float* y) noexcept;
  // Where the largest or least element, or NaN, first stands among 1 to kLongestSearch.
  void (*find_extremes)(bool largest, const Slabs& x, Index* y) noexcept;
  void (*transpose)(const Transposition&) noexcept;
  void (*to_float16)(const float* x, std::uint16_t* y, Index count) noexcept;
  void (*from_float16)(const std::uint16_t* x, float* y, Index count) noexcept;
  void (*pool)(const Pooling&) noexcept;
  // The maximum of each 2x2 of x. The extents are those of y.
  void (*max_of_squares)(In x, Out y, Index rows, Index columns) noexcept;
  void (*depthwise)(const Depthwise&) noexcept;
  void (*winograd_input)(const float* x, const WinogradTiles&) noexcept;
  // False if a sum was not finite. It has then spoilt its whole tile.
  bool (*winograd_output)(const WinogradTiles&, const Epilogue&, float* y) noexcept;
  void (*softmax)(bool logarithm, In x, Out y, Index rows, Index columns) noexcept;
  void (*layer_norm)(const LayerNorm&, In x, Out y, Index rows, Index columns) noexcept;
  void (*cell_back)(const CellStepBack&) noexcept;
  void (*outer_sum)(const OuterSum&) noexcept;

  [[nodiscard]] GemmFunction gemm_for(Precision precision) const noexcept;
  // Without VNNI, x86 adds each two neighbouring 8-bit products in 16 bits, which they must fit.
  [[nodiscard]] bool limits_int8_pairs() const noexcept {
    return gemm_vnni != nullptr && gemm_for(Precision::kInt8) != gemm_vnni;
  }

  // Weights are packed in panels of this many columns.
  [[nodiscard]] constexpr Index panel() const noexcept { return 2 * lanes; }
};

// The tables that this processor can run, fastest first. The last is the portable one.
[[nodiscard]] std::span<const Kernels* const> runnable_kernels();

// The fastest runnable table at or below `ceiling`: "avx512", "avx2" or "portable" in any letter
// case, or empty for no limit. Throws Error for another name.
[[nodiscard]] const Kernels& select_kernels(std::string_view ceiling);

// select_kernels() with the environment variable RONDEL_ISA.
[[nodiscard]] const Kernels& select_kernels();

}  // namespace rondel::kernels
