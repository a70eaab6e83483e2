// The register tiles of a dense narrow product on ARM, where a product takes one lane of a register as its operand.
// So a tile loads a whole vector of each row at once, and spends no instruction on spreading a value over the lanes.
#include "../gemm_tile.h"
#include "narrow.h"

#if defined(PL_ARM)
namespace pl::PL_ISA {
namespace {

constexpr Index kWordBytes = 4;

// Each kind of product below has a register of sums for kVectors vectors of channels. `add<Word>` multiplies that word
// of `inputs` by `weights`, and `store` writes the raw sums, or adds to those that are there.
struct IntegerSums {
  static constexpr int kRows = 5, kVectors = 1;
  static constexpr bool kRounds = false;
  static PL_INLINE Ints start(const int32_t* first_sums) { return (Ints)vld1q_s32(first_sums); }
  static PL_INLINE void store(float* to, Ints sums, bool) { write_bytes(reinterpret_cast<char*>(to), sums); }
};

struct Int8Quads : IntegerSums {
  static constexpr Index kWeightBytes = 16;
  static constexpr int kSteps = 1;
  static PL_INLINE Ints weights(const char* word, int) { return read_bytes<Ints>(word); }
  template <int Word, int Step>
  static PL_INLINE void add(Ints& sum, Ints inputs, Ints weights) {
    asm volatile(PL_WITH_DOT_PRODUCT "sdot %0.4s, %1.16b, %2.4b[%3]"
                 : "+w"(sum)
                 : "w"(weights), "w"(inputs), "i"(Word));
  }
};

// The constraint "x" is for the first 16 registers, the only ones whose 16-bit lanes an instruction can name.
struct Int8Pairs : IntegerSums {
  static constexpr Index kWeightBytes = 8;
  static constexpr int kSteps = 1;
  static PL_INLINE Ints weights(const char* word, int) { return widen_to_pairs(word); }
  template <int Word, int Step>
  static PL_INLINE void add(Ints& sum, Ints inputs, Ints weights) {
    asm volatile("smlal %0.4s, %1.4h, %2.h[%3]\n\tsmlal2 %0.4s, %1.8h, %2.h[%4]"
                 : "+&w"(sum)
                 : "w"(weights), "x"(inputs), "i"(2 * Word), "i"(2 * Word + 1));
  }
};

struct Fp16 {
  static constexpr int kRows = 8, kVectors = 2;
  static constexpr bool kRounds = true;
  static constexpr Index kWeightBytes = 32;
  static constexpr int kSteps = 2;
  static PL_INLINE Ints start(const int32_t*) { return Ints{}; }
  static PL_INLINE Ints weights(const char* word, int step) { return read_bytes<Ints>(word + step * kVectorBytes); }
  template <int Word, int Step>
  static PL_INLINE void add(Ints& sum, Ints inputs, Ints weights) {
    asm volatile(PL_WITH_FP16 "fmla %0.8h, %1.8h, %2.h[%3]"
                 : "+w"(sum)
                 : "w"(weights), "x"(inputs), "i"(2 * Word + Step));
  }
  static PL_INLINE void store(float* to, Ints sums, bool adds) {
    const Vec low{vcvt_f32_f16(vget_low_f16((float16x8_t)sums))}, high{vcvt_high_f32_f16((float16x8_t)sums)};
    pl::PL_ISA::store(to, adds ? low + load(to) : low);
    pl::PL_ISA::store(to + kLanes, adds ? high + load(to + kLanes) : high);
  }
};

// Sums that round move to float32 after at most this many words, which keeps their error near that of the operands.
constexpr Index kMostRoundedWords = 48;

// Rows x Columns registers of sums.
template <class Dot, int Rows, int Columns>
class RegisterTile {
 public:
  PL_INLINE RegisterTile(const Operands& operands, Index row) : o_(operands), row_(row) {
    PL_UNROLL
    for (int c = 0; c < Columns; ++c) weights_[c] = o_.weights + c * Dot::kVectors * o_.vector_bytes;
    start();
  }

  PL_INLINE void run() {
    const Index most_words = Dot::kRounds ? kMostRoundedWords : o_.segment_words;
    Index summed = 0;
    for (Index segment = 0; segment < o_.segments; ++segment) {
      for (Index done = 0, words; done < o_.segment_words; done += words, summed += words) {
        words = min(most_words, o_.segment_words - done);
        if (Dot::kRounds && summed + words > most_words) {
          store();
          start();
          summed = 0;
        }
        add_words(o_.offsets[segment] + done * kWordBytes, words);
      }
    }
    store();
  }

 private:
  template <class Body>
  PL_INLINE void each_sum(const Body& body) {
    PL_UNROLL
    for (int i = 0; i < Rows * Columns; ++i) body(sums_[i / Columns][i % Columns], i / Columns, i % Columns);
  }

  PL_INLINE void start() {
    each_sum([&](Ints& sum, int, int c) PL_LAMBDA { sum = Dot::start(o_.first_sums + c * kLanes); });
  }

  PL_INLINE void store() {
    float* to = o_.sums + row_ * kBand;
    auto store_all = [&](bool adds) PL_LAMBDA {
      each_sum([&](Ints sum, int r, int c)
                   PL_LAMBDA { Dot::store(to + r * kBand + c * Dot::kVectors * kLanes, sum, adds); });
    };
    Dot::kRounds&& has_stored_ ? store_all(true) : store_all(false);
    has_stored_ = true;
  }

  PL_INLINE void add_words(Index at, Index words) {
    const char* rows[Rows];
    PL_UNROLL
    for (int r = 0; r < Rows; ++r) rows[r] = o_.rows[row_ + r];
    Ints inputs[Rows];
    for (const Index end = at + (words & -kLanes) * kWordBytes; at != end; at += kVectorBytes) {
      PL_OPAQUE(at);
      PL_UNROLL
      for (int r = 0; r < Rows; ++r) inputs[r] = read_bytes<Ints>(rows[r] + at);
      add_inputs<kLanes>(inputs);
    }
    for (Index rest = words % kLanes; rest > 0; --rest, at += kWordBytes) {
      PL_UNROLL
      for (int r = 0; r < Rows; ++r) inputs[r] = Ints{read_bytes<int32_t>(rows[r] + at)};
      add_inputs<1>(inputs);
    }
  }

  template <int Words>
  PL_INLINE void add_inputs(const Ints (&inputs)[Rows]) {
    constexpr int kTurns = Words * Dot::kSteps * Columns;
    auto weights_of = [&](int turn) PL_LAMBDA {
      const int step = turn / Columns;
      return Dot::weights(weights_[turn % Columns] + step / Dot::kSteps * Dot::kWeightBytes, step % Dot::kSteps);
    };
    // Weights are loaded a turn early, for the cores that run in order.
    Ints next = weights_of(0);
    each_constant<kTurns>([&](auto turn) PL_LAMBDA {
      constexpr int kTurn = decltype(turn)::value, kStep = kTurn / Columns;
      const Ints weights = next;
      if (kTurn + 1 < kTurns) next = weights_of(kTurn + 1);
      PL_UNROLL
      for (int r = 0; r < Rows; ++r)
        Dot::template add<kStep / Dot::kSteps, kStep % Dot::kSteps>(sums_[r][kTurn % Columns], inputs[r], weights);
    });
    PL_UNROLL
    for (int c = 0; c < Columns; ++c) weights_[c] += Words * Dot::kWeightBytes;
  }

  const Operands& o_;
  const Index row_;
  const char* weights_[Columns];
  Ints sums_[Rows][Columns];
  bool has_stored_ = false;
};

template <class Dot, int Rows, int Columns>
PL_TILE void multiply_by_lanes(const Operands& o, Index row) {
  RegisterTile<Dot, Rows, Columns>(o, row).run();
}

template <class Dot>
void multiply_with(const Operands& o, Index rows, int vectors) {
  constexpr int kFewRows = (Dot::kRows + 1) / 2;
  with_constant<kBandVectors / Dot::kVectors>(ceil_div(vectors, Dot::kVectors), [&](auto columns) PL_LAMBDA {
    constexpr int kColumns = decltype(columns)::value;
    for (Index row = 0; row < rows; row += Dot::kRows) {
      if (rows - row == 1) return multiply_by_lanes<Dot, 1, kColumns>(o, row);
      if (rows - row <= kFewRows) return multiply_by_lanes<Dot, kFewRows, kColumns>(o, row);
      multiply_by_lanes<Dot, Dot::kRows, kColumns>(o, row);
    }
  });
}

}  // namespace

void multiply_band_by_lanes(int dots, const Operands& o, Index rows, int vectors) {
  if (dots == kFp16Dots) return multiply_with<Fp16>(o, rows, vectors);
  if (dots == kInt8Dots) return multiply_with<Int8Quads>(o, rows, vectors);
  multiply_with<Int8Pairs>(o, rows, vectors);
}

}  // namespace pl::PL_ISA
#endif
