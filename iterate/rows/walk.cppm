// The engine under the generic algorithms, compiled once for all types.
//
// An algorithm supplies one loop, over contiguous rows that do not alias. The engine merges the
// axes that continue one another, and cuts the work up for the threads. It passes rows in place
// where it can. An operand that is strided, transposed, broadcast, also the output, or not in
// memory at all goes through a buffer that stays in the first-level cache.
module;

#include <cstdint>
#include <span>

export module weft.iterate.rows.walk;

export import weft.iterate.rows.operand;
export import weft.iterate.rows.plane;

export namespace weft::rows {

// The most operands of one call, the output included.
inline constexpr int kMaxOperands = 16;

// Moving fewer bytes than this takes no longer than starting a task.
inline constexpr int64_t kPieceBytes = 256 << 10;

// A loop over fewer elements than this is mostly its own overhead.
inline constexpr int64_t kShortRow = 16;

// Works on `height` rows of `width` contiguous elements, in one plane for each operand.
using Loop = absl::FunctionRef<void(const Plane* planes, int64_t width, int64_t height)>;

// One pass over operands, which it refers to and whose axes it reorders.
class Walk {
 public:
  // The operands must be valid and have the first one's shape and layout: see Align. If that one is
  // an output, an input may coincide with it, but not overlap it in another way.
  Walk(std::span<Operand> operands, bool has_output);

  // The number of pieces that are worth a thread each. It does not depend on the executor.
  int64_t MostPieces() const;

  // Runs `loop` over one of so many pieces.
  void RunPiece(int64_t piece, int64_t pieces, Loop loop) const;

  // Runs `loop` over everything, on the calling thread's executor.
  void Run(Loop loop) const;

  // Copies the second operand to the first, on the calling thread's executor.
  void Copy() const;

 private:
  struct Tile {
    Coordinates start;
    int64_t width;
    int64_t height;
  };
  class Stager;

  void MergeAxes();
  int64_t ThreadPieces() const;
  Plane PlaneAt(int operand, const Coordinates& at) const;
  template <class Visit>
  void ForEachTile(int64_t piece, int64_t pieces, Visit visit) const;

  std::span<Operand> operands_;
  Shape shape_;
  Layout layout_;
  bool has_output_;
};

// Gives `operand` the axes of `model`, by reordering those of another layout and repeating those of
// extent 1. It returns false if the shapes do not allow that, or if that takes repeating and
// `broadcast` is false.
bool Align(Operand& operand, const Operand& model, bool broadcast);

}  // namespace weft::rows
