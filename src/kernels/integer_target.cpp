// The integer kernels for one instruction set. The build compiles this file once for each, as it
// does target.cpp, and for the same reason nothing here may call a shared inline function.
#include <hwy/highway.h>

#include "kernels/integer_kernels.h"

namespace rondel::kernels {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using FloatTag = hn::ScalableTag<float>;
using IntTag = hn::RebindToSigned<FloatTag>;
using Ints = hn::Vec<IntTag>;
constexpr Index kLanes = hn::MaxLanes(FloatTag{});
constexpr int kRegisters = kLanes == 16 || HWY_ARCH_ARM_A64 ? 32 : 16;

// Rows that are multiplied as they stand, as whole words of `Level`.
template <class Level>
struct PlainRows {
  static constexpr bool kIsCentred = false;
  static constexpr Index kWordLevels = 4 / sizeof(Level);

  static Index row_bytes(Index depth) noexcept {
    return (depth + kWordLevels - 1) / kWordLevels * 4;
  }
  static std::int32_t stage_row(const std::uint8_t* __restrict from, Index depth, std::uint8_t flip,
                                std::uint8_t /*centre*/, std::byte* __restrict to) noexcept {
    auto* levels = reinterpret_cast<Level*>(to);
    std::uint32_t sum = 0;
    for (Index k = 0; k < depth; ++k) {
      const auto level = static_cast<std::uint8_t>(from[k] ^ flip);
      levels[k] = level;
      sum += level;
    }
    for (Index k = depth; k % kWordLevels != 0; ++k) levels[k] = 0;
    return static_cast<std::int32_t>(sum);
  }
};

// Each way to multiply adds to a lane the dot product of a word and that lane's levels.
#if HWY_TARGET > HWY_AVX2
struct PortableDot : PlainRows<std::uint16_t> {
  using Lane = std::uint16_t;

  static Ints load(const std::byte* p) {
    std::int16_t pairs[kLanes];
    __builtin_memcpy(pairs, p, sizeof pairs);
    return hn::PromoteTo(IntTag{}, hn::LoadU(hn::Rebind<std::int16_t, IntTag>{}, pairs));
  }
  static Ints add(Ints sums, Ints word, Ints levels) {
    return sums +
           hn::And(word, hn::Set(IntTag{}, 255)) * hn::ShiftRight<24>(hn::ShiftLeft<24>(levels)) +
           hn::ShiftRight<16>(word) * hn::ShiftRight<8>(levels);
  }
};
#else
Ints load_words(const void* p) {
  Ints x;
  __builtin_memcpy(&x.raw, p, sizeof x.raw);
  return x;
}

// The instruction is written out, so that no compiler flag lets VNNI into the other kernels.
struct VnniDot : PlainRows<std::uint8_t> {
  using Lane = std::uint32_t;

  static Ints load(const std::byte* p) { return load_words(p); }
  static Ints add(Ints sums, Ints word, Ints levels) {
#if HWY_TARGET <= HWY_AVX3
    asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(word.raw), "v"(levels.raw));
#else
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums.raw) : "x"(word.raw), "x"(levels.raw));
#endif
    return sums;
  }
};

// Without VNNI, x86 adds two neighbouring products of bytes in 16 bits, where they could saturate.
// So the columns are made unsigned, and each row is centred. A pair that adds up to at most 127 in
// size is then safe against any column. The few words that have another pair are left out of the
// tile, and added afterwards in 16 bits.
struct CentredDot {
  using Lane = std::uint32_t;
  static constexpr bool kIsCentred = true;

  // A row holds its safe words, its levels as they came, a bit for each unsafe word, and this.
  struct Tail {
    std::int32_t centre;
    std::int32_t correction;  // For the 128 that was added to the columns.
  };
  struct Layout {
    explicit Layout(Index words)
        : levels((words + kLanes - 1) / kLanes * kLanes * 4),
          bits(2 * levels),
          tail(bits + (words + 63) / 64 * 8) {}

    Index levels;
    Index bits;
    Index tail;
  };

  static Index row_bytes(Index depth) noexcept {
    return Layout((depth + 3) / 4).tail + sizeof(Tail);
  }

  static std::int32_t stage_row(const std::uint8_t* __restrict from, Index depth, std::uint8_t flip,
                                std::uint8_t centre, std::byte* __restrict to) noexcept {
    const IntTag ints;
    const Layout at((depth + 3) / 4);
    auto* levels = reinterpret_cast<std::uint8_t*>(to + at.levels);
    auto* bits = reinterpret_cast<std::uint8_t*>(to + at.bits);
    for (Index k = 0; k < depth; ++k) levels[k] = from[k] ^ flip;
    __builtin_memset(levels + depth, centre, at.levels - depth);
    __builtin_memset(bits, 0, at.tail - at.bits);
    const Ints low_byte = hn::Set(ints, 255);
    const Ints bound = hn::Set(ints, 127);
    Ints sums = hn::Zero(ints);
    for (Index first = 0; first < at.levels; first += 4 * kLanes) {
      const Ints words = load_words(levels + first);
      Ints centred = hn::Zero(ints);
      Ints largest = hn::Zero(ints);
      for (int shift = 0; shift < 32; shift += 16) {
        const auto level = [&](int bit) {
          const Ints x = hn::And(hn::ShiftRightSame(words, bit), low_byte) - hn::Set(ints, centre);
          centred = hn::Or(centred, hn::ShiftLeftSame(hn::And(x, low_byte), bit));
          largest = hn::Max(largest, hn::Abs(x));
          return x;
        };
        const Ints pair = level(shift) + level(shift + 8);
        largest = hn::Max(largest, hn::Abs(pair));
        sums += pair;
      }
      hn::StoreU(hn::IfThenZeroElse(largest > bound, centred), ints,
                 reinterpret_cast<std::int32_t*>(to + first));
      hn::StoreMaskBits(ints, largest > bound, bits + first / 32);
    }
    const std::int32_t sum = hn::GetLane(hn::SumOfLanes(ints, sums));
    const Tail tail{centre, static_cast<std::int32_t>(Index{-128} * sum)};
    __builtin_memcpy(to + at.tail, &tail, sizeof tail);
    return sum;
  }

  static Ints load(const std::byte* p) { return load_words(p); }
  // Written out, or GCC regroups the additions and runs out of registers.
  static Ints add(Ints sums, Ints word, Ints levels) {
    Ints pairs;
    asm("vpmaddubsw %3, %2, %1\n\tvpmaddwd %4, %1, %1\n\tvpaddd %1, %0, %0"
        : "+v"(sums.raw), "=&v"(pairs.raw)
        : "v"(levels.raw), "v"(word.raw), "m"(kOnes));
    return sums;
  }

  // Completes one row's sums for a panel.
  static void add_unsafe_words(const IntegerTile& t, const std::byte* row, const std::byte* columns,
                               std::int32_t* out) noexcept {
    constexpr int kVectors = IntegerTile::kPanelVectors;
    const IntTag ints;
    const Layout at(t.words);
    Tail tail{};
    __builtin_memcpy(&tail, row + at.tail, sizeof tail);
    Ints sums[kVectors];
    for (int v = 0; v < kVectors; ++v)
      sums[v] = hn::LoadU(ints, out + v * kLanes) + hn::Set(ints, tail.correction);
    const hn::Repartition<std::int16_t, IntTag> halves;
    const Ints even_bytes = hn::Set(ints, 0x00FF00FF);
    const auto bytes_of = [&](Ints x, int shift) {
      return hn::BitCast(halves, hn::And(hn::ShiftRightSame(x, shift), even_bytes));
    };
    for (Index first = 0; first < t.words; first += 64) {
      std::uint64_t bits = 0;
      __builtin_memcpy(&bits, row + at.bits + first / 8, sizeof bits);
      for (; bits != 0; bits &= bits - 1) {
        const Index word = first + __builtin_ctzll(bits);
        std::int32_t levels = 0;
        __builtin_memcpy(&levels, row + at.levels + 4 * word, 4);
        for (int shift = 0; shift < 16; shift += 8) {
          const auto pair = bytes_of(hn::Set(ints, levels), shift) -
                            hn::Set(halves, static_cast<std::int16_t>(tail.centre));
          for (int v = 0; v < kVectors; ++v) {
            const auto own = bytes_of(load(columns + t.word_offsets[word] + v * 4 * kLanes), shift);
#if HWY_TARGET <= HWY_AVX3
            sums[v] += Ints{_mm512_madd_epi16(pair.raw, own.raw)};
#else
            sums[v] += Ints{_mm256_madd_epi16(pair.raw, own.raw)};
#endif
          }
        }
      }
    }
    for (int v = 0; v < kVectors; ++v) hn::StoreU(sums[v], ints, out + v * kLanes);
  }

  alignas(64) static constexpr std::int16_t kOnes[32]{1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,
                                                      1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,
                                                      1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
};
#endif

// Calls f(tag, first) for vectors that cover `count` elements. The last may overlap the one before
// it, so f must not write what it reads.
template <class F>
[[gnu::always_inline]] inline void each_vector(Index count, const F& f) {
  if (count < kLanes) {
    for (Index i = 0; i < count; ++i) f(hn::CappedTag<float, 1>{}, i);
    return;
  }
  for (Index i = 0; i + kLanes <= count; i += kLanes) f(FloatTag{}, i);
  if (count % kLanes != 0) f(FloatTag{}, count - kLanes);
}

template <class Dot>
struct Products {
  using Lane = typename Dot::Lane;
  static constexpr Index kWordLevels = sizeof(Lane);
  static constexpr Index kVectorBytes = kLanes * kWordLevels;
  static constexpr int kPanelVectors = IntegerTile::kPanelVectors;

  template <int kRows, int kVectors>
  [[gnu::noinline]] static void tile(const IntegerTile& t, const std::byte* columns,
                                     std::int32_t* out) noexcept {
    Ints sums[kRows][kVectors];
#pragma GCC unroll 6
    for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::Zero(IntTag{});
    }
    const std::byte* rows = t.rows;
    const Index row_bytes = t.row_bytes;
    const Index* const end = t.word_offsets + t.words;
#pragma GCC unroll 2
    for (const Index* offset = t.word_offsets; offset != end; ++offset, rows += 4) {
      const std::byte* at = columns + *offset;
      Ints levels[kVectors];
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) levels[v] = Dot::load(at + v * kVectorBytes);
#pragma GCC unroll 6
      for (int r = 0; r < kRows; ++r) {
        std::int32_t bits = 0;
        __builtin_memcpy(&bits, rows + r * row_bytes, 4);
        const Ints word = hn::Set(IntTag{}, bits);
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) sums[r][v] = Dot::add(sums[r][v], word, levels[v]);
      }
    }
    const Index stride = t.sums_stride;
#pragma GCC unroll 6
    for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v)
        hn::StoreU(sums[r][v], IntTag{}, out + r * stride + v * kLanes);
    }
  }

  template <int kRows = IntegerTile::kMaxRows>
  static void multiply(const IntegerTile& t) noexcept {
    if constexpr (kRows > 1) {
      if (t.row_count < kRows) return multiply<kRows - 1>(t);
    }
    constexpr Index kPanel = kPanelVectors * kLanes;
    const Index panels = (t.column_count + kPanel - 1) / kPanel;
    for (Index done = 0; done < panels; ++done) {
      const Index panel = t.backwards ? panels - 1 - done : done;
      const std::byte* columns = t.columns + panel * t.panel_bytes;
      std::int32_t* sums = t.sums + panel * kPanel;
      if (t.column_count - panel * kPanel <= kPanel / 2) {
        tile<kRows, 2>(t, columns, sums);
      } else if constexpr ((kRows + 1) * kPanelVectors + 2 <= kRegisters) {
        tile<kRows, kPanelVectors>(t, columns, sums);
      } else {
        tile<kRows, 2>(t, columns, sums);
        tile<kRows, 2>(t, columns + 2 * kVectorBytes, sums + 2 * kLanes);
      }
      if constexpr (Dot::kIsCentred) {
        for (int r = 0; r < kRows; ++r)
          Dot::add_unsafe_words(t, t.rows + r * t.row_bytes, columns, sums + r * t.sums_stride);
      }
    }
  }

  [[gnu::flatten]] static void interleave(const Interleaving& job) noexcept {
    const Interleaving m = job;  // A copy, which the stores cannot alias.
    const auto flips =
        static_cast<Lane>((m.flip ^ (Dot::kIsCentred ? kSignBit : 0U)) * 0x01010101U);
    std::byte* to = m.to;
    for (Index first = 0; first < m.depth; first += kWordLevels, to += m.word_bytes) {
      const std::uint8_t* from[kWordLevels];
      for (Index j = 0; j < kWordLevels; ++j)
        from[j] = m.from + (first + j < m.depth ? first + j : first) * m.depth_stride;
      auto* lanes = reinterpret_cast<Lane*>(to);
      if (m.column_stride != 1) {
        for (Index c = 0; c < m.columns; ++c) {
          std::uint32_t lane = 0;
          for (Index j = 0; j < kWordLevels; ++j)
            lane |= std::uint32_t{from[j][c * m.column_stride]} << (8 * j);
          lanes[c] = static_cast<Lane>(lane ^ flips);
        }
        continue;
      }
      each_vector(m.columns, [&]<class Tag>(Tag, Index c) {
        const hn::Rebind<Lane, Tag> wide;
        const auto levels = [&](Index j) {
          return hn::PromoteTo(wide, hn::LoadU(hn::Rebind<std::uint8_t, Tag>{}, from[j] + c));
        };
        auto all = hn::Or(levels(0), hn::ShiftLeft<8>(levels(1)));
        if constexpr (kWordLevels == 4)
          all = hn::Or(all, hn::Or(hn::ShiftLeft<16>(levels(2)), hn::ShiftLeft<24>(levels(3))));
        hn::StoreU(hn::Xor(all, hn::Set(wide, flips)), wide, lanes + c);
      });
    }
  }
};

[[gnu::flatten]] void finish(const SumsToResults& job) noexcept {
  const SumsToResults s = job;  // A copy, which the stores cannot alias.
  each_vector(s.count, [&]<class Tag>(Tag floats, Index c) {
    const hn::RebindToSigned<Tag> ints;
    auto n = hn::LoadU(ints, s.sums + c) + hn::Set(ints, s.offset) -
             hn::Set(ints, s.row_zero) * hn::LoadU(ints, s.column_sums + c);
    if (s.column_zeros != nullptr)
      n = n - hn::Set(ints, s.row_sum) * hn::LoadU(ints, s.column_zeros + c);
    if (s.offsets != nullptr) n = n + hn::LoadU(ints, s.offsets + c);
    if (!s.gives_floats) return hn::StoreU(n, ints, reinterpret_cast<std::int32_t*>(s.results) + c);
    auto scale = hn::Set(floats, s.scale);
    auto bias = hn::Set(floats, s.bias);
    if (s.scales != nullptr) scale = scale * hn::LoadU(floats, s.scales + c);
    if (s.biases != nullptr) bias = bias + hn::LoadU(floats, s.biases + c);
    hn::StoreU(hn::ConvertTo(floats, n) * scale + bias, floats,
               reinterpret_cast<float*>(s.results) + c);
  });
}

template <class Tag>
hn::Vec<Tag> parameter(Tag floats, const float* values, bool has_many, Index i) {
  return has_many ? hn::LoadU(floats, values + i) : hn::Set(floats, *values);
}

// Both keep `bound` where x is NaN. On x86 that is what Min and Max do with their second operand.
template <class Vec>
Vec lesser(Vec x, Vec bound) {
  return HWY_TARGET <= HWY_SSSE3 ? hn::Min(x, bound) : hn::IfThenElse(x < bound, x, bound);
}
template <class Vec>
Vec greater(Vec x, Vec bound) {
  return HWY_TARGET <= HWY_SSSE3 ? hn::Max(x, bound) : hn::IfThenElse(bound < x, x, bound);
}

template <class Level, int kLowest>
[[gnu::flatten]] void quantise_to(const LevelMap m) noexcept {
  each_vector(m.count, [&]<class Tag>(Tag floats, Index i) {
    const hn::RebindToSigned<Tag> ints;
    const hn::Rebind<Level, Tag> levels;
    const auto zero = parameter(floats, m.zeros, m.has_many_zeros, i);
    const auto x = hn::LoadU(floats, reinterpret_cast<const float*>(m.from) + i) /
                   parameter(floats, m.scales, m.has_many_scales, i);
    const auto bounded =
        lesser(greater(x, hn::Set(floats, kLowest) - zero), hn::Set(floats, kLowest + 255) - zero);
    // Adding 1.5 · 2^23 rounds to even, and leaves the integer in the low bits.
    const auto magic = hn::Set(floats, 0x1.8p23F);
    const auto level = hn::BitCast(ints, bounded + magic) - hn::BitCast(ints, magic - zero);
    hn::StoreU(hn::DemoteTo(levels, level), levels, reinterpret_cast<Level*>(m.to) + i);
  });
}

void quantise(const LevelMap& m) noexcept {
  m.is_signed ? quantise_to<std::int8_t, -128>(m) : quantise_to<std::uint8_t, 0>(m);
}

template <class Level>
[[gnu::flatten]] void dequantise_from(const LevelMap m) noexcept {
  each_vector(m.count, [&]<class Tag>(Tag floats, Index i) {
    const auto levels =
        hn::LoadU(hn::Rebind<Level, Tag>{}, reinterpret_cast<const Level*>(m.from) + i);
    const auto wide = hn::ConvertTo(floats, hn::PromoteTo(hn::RebindToSigned<Tag>{}, levels));
    hn::StoreU((wide - parameter(floats, m.zeros, m.has_many_zeros, i)) *
                   parameter(floats, m.scales, m.has_many_scales, i),
               floats, reinterpret_cast<float*>(m.to) + i);
  });
}

void dequantise(const LevelMap& m) noexcept {
  m.is_signed ? dequantise_from<std::int8_t>(m) : dequantise_from<std::uint8_t>(m);
}

Interval interval(const float* x, Index count) noexcept {
  const FloatTag floats;
  auto low = hn::Zero(floats);
  auto high = low;
  auto other_low = low;  // Two chains hide the latency.
  auto other_high = low;
  Index i = 0;
  for (; i + 2 * kLanes <= count; i += 2 * kLanes) {
    low = lesser(hn::LoadU(floats, x + i), low);
    high = greater(hn::LoadU(floats, x + i), high);
    other_low = lesser(hn::LoadU(floats, x + i + kLanes), other_low);
    other_high = greater(hn::LoadU(floats, x + i + kLanes), other_high);
  }
  Interval found{hn::GetLane(hn::MinOfLanes(floats, lesser(low, other_low))),
                 hn::GetLane(hn::MaxOfLanes(floats, greater(high, other_high)))};
  for (; i < count; ++i) {
    found.low = x[i] < found.low ? x[i] : found.low;
    found.high = x[i] > found.high ? x[i] : found.high;
  }
  return found;
}

template <class Dot>
constexpr IntegerKernels make_integer_kernels() {
  return {.lanes = kLanes,
          .word_levels = Products<Dot>::kWordLevels,
          .centres_rows = Dot::kIsCentred,
          .multiply = Products<Dot>::template multiply<>,
          .row_bytes = Dot::row_bytes,
          .stage_row = Dot::stage_row,
          .interleave = Products<Dot>::interleave,
          .finish = finish,
          .quantise = quantise,
          .dequantise = dequantise,
          .interval = interval};
}

}  // namespace

#if HWY_TARGET > HWY_AVX2
extern constinit const IntegerKernels RONDEL_TABLE = make_integer_kernels<PortableDot>();
#else
extern constinit const IntegerKernels RONDEL_TABLE = make_integer_kernels<CentredDot>();
extern constinit const IntegerKernels RONDEL_VNNI_TABLE = make_integer_kernels<VnniDot>();
#endif

}  // namespace rondel::kernels
