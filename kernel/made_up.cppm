// Tensors that are awkward in the ways in which real ones are.
module;

#include <cstdint>

export module weft.kernel.made_up;

export import weft.kernel.trial;

export namespace weft::kernel {

// SplitMix64. Unlike <random>'s distributions it gives the same numbers with every standard
// library, so a seed in a report means the same everywhere.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  uint64_t Next() {
    uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
  }

  int64_t Below(int64_t end) { return static_cast<int64_t>(Next() % end); }
  bool OneIn(int64_t count) { return Below(count) == 0; }

 private:
  uint64_t state_;
};

// A tensor with a random layout, pitch, offset and direction, and `margin` pixels of a parent
// around it. All its bytes, guards included, hold random elements, or with `extreme` only extreme
// ones.
GuardedTensor MakeUpTensor(DataType type, const FeatureShape& size, const Padding& margin,
                           bool extreme, Random& random);

}  // namespace weft::kernel
