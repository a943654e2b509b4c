module;

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <utility>

module weft.iterate.rows.walk;

import weft.iterate.executor;

namespace weft::rows {
namespace {

constexpr int64_t kBufferBytes = 16 << 10;
constexpr int64_t kCacheLine = 64;

// Walks `axis` from its other end, so that it can merge with its neighbours.
void Reverse(std::span<Operand> operands, int axis, int64_t extent) {
  for (Operand& operand : operands) {
    int64_t& stride = operand.geometry.strides[axis];
    operand.data = static_cast<std::byte*>(operand.data) + (extent - 1) * stride;
    stride = -stride;
  }
}

}  // namespace

// Brings blocks of the operands into a form that a Loop takes.
class Walk::Stager {
 public:
  explicit Stager(const Walk& walk) : walk_(walk), count_(std::ssize(walk.operands_)) {
    const Shape& shape = walk.shape_;
    const Operand& first = walk.operands_[0];
    int64_t staged_size = 0;
    for (int index = 0; index < count_; ++index) {
      const Operand& operand = walk.operands_[index];
      const Strides& strides = operand.geometry.strides;
      const int64_t size = operand.element_size;
      const bool strided = shape[0] > 1 && strides[0] != size;
      const bool gaps = shape[0] < kShortRow && shape[1] > 1 && strides[1] != shape[0] * size;
      const bool in_place = walk.has_output_ && index > 0 && operand.data == first.data;
      staged_[index] = !operand.in_memory() || strided || gaps || in_place;
      if (staged_[index]) staged_size += size;
      transposed_ |= operand.in_memory() && strided && strides[0] != 0 && strides[1] == size;
      held_[index] = nullptr;
    }
    if (staged_size > 0) capacity_ = (kBufferBytes - count_ * kCacheLine) / staged_size;
  }

  void Run(const Tile& tile, Loop loop) {
    if (capacity_ == 0) return RunBlock(tile, loop);
    // A transposition wants a block that spans cache lines both ways.
    const int64_t rows = transposed_ ? std::min({tile.height, kCacheLine, capacity_}) : 1;
    const int64_t width = std::min(tile.width, WholeVectors(capacity_ / rows));
    const int64_t height = std::min(tile.height, WholeVectors(capacity_ / width));
    for (int64_t y = 0; y < tile.height; y += height) {
      for (int64_t x = 0; x < tile.width; x += width) {
        RunBlock({tile.start + Coordinates{x, y}, std::min(width, tile.width - x),
                  std::min(height, tile.height - y)},
                 loop);
      }
    }
  }

 private:
  static int64_t WholeVectors(int64_t count) { return count < 32 ? count : count / 32 * 32; }

  void RunBlock(const Tile& block, Loop loop) {
    const bool same_size = block.width == held_width_ && block.height == held_height_;
    held_width_ = block.width;
    held_height_ = block.height;
    Plane planes[kMaxOperands];
    std::byte* free = buffer_;
    bool dense = true;
    for (int index = 0; index < count_; ++index) {
      const int64_t size = walk_.operands_[index].element_size;
      if (staged_[index]) {
        planes[index] = {free, size, block.width * size};
        free += __builtin_align_up(capacity_ * size, kCacheLine);
        if (!same_size) held_[index] = nullptr;
        if (index > 0 || !walk_.has_output_) Load(index, block, planes[index]);
      } else {
        planes[index] = walk_.PlaneAt(index, block.start);
        dense &= planes[index].y_stride == block.width * size;
      }
    }
    loop(planes, dense ? block.width * block.height : block.width, dense ? 1 : block.height);
    if (walk_.has_output_ && staged_[0]) Store(block, planes[0]);
  }

  void Load(int index, const Tile& block, const Plane& buffer) {
    const Operand& operand = walk_.operands_[index];
    if (!operand.in_memory()) return Transfer(operand, block, buffer);
    // A broadcast operand comes back to the same place, and is in the buffer already.
    const Plane source = walk_.PlaneAt(index, block.start);
    if (std::exchange(held_[index], source.origin) == source.origin) return;
    CopyPlane(source, buffer, block.width, block.height, operand.element_size);
  }

  void Store(const Tile& block, const Plane& buffer) const {
    const Operand& output = walk_.operands_[0];
    if (!output.in_memory()) return Transfer(output, block, buffer);
    CopyPlane(buffer, walk_.PlaneAt(0, block.start), block.width, block.height,
              output.element_size);
  }

  void Transfer(const Operand& operand, const Tile& block, const Plane& buffer) const {
    const Geometry& own = operand.geometry;
    const Coordinates x = Relaid(Coordinates{1}, walk_.layout_, own.layout);
    const int axis = x[0] == 1 ? 0 : x[1] == 1 ? 1 : 2;
    for (int64_t y = 0; y < block.height; ++y) {
      Coordinates at = Relaid(block.start + Coordinates{0, y}, walk_.layout_, own.layout);
      for (int other = 0; other < kMaxRank; ++other) {
        if (own.shape[other] == 1) at[other] = 0;
      }
      operand.transfer(operand.data, {at, axis, own.shape[axis] != 1, block.width},
                       buffer.At(0, y));
    }
  }

  const Walk& walk_;
  int64_t count_;
  int64_t capacity_ = 0;  // Elements of each staged operand; 0 if none is staged.
  bool transposed_ = false;
  bool staged_[kMaxOperands];
  const std::byte* held_[kMaxOperands];
  int64_t held_width_ = 0;
  int64_t held_height_ = 0;
  alignas(kCacheLine) std::byte buffer_[kBufferBytes];
};

Walk::Walk(std::span<Operand> operands, bool has_output)
    : operands_(operands),
      shape_(operands[0].geometry.shape),
      layout_(operands[0].geometry.layout),
      has_output_(has_output) {
  if (!shape_.empty() && std::ranges::all_of(operands, &Operand::in_memory)) MergeAxes();
}

void Walk::MergeAxes() {
  const auto stride = [&](const Operand& operand, int axis) {
    return operand.geometry.strides[axis];
  };
  // The axes in use, in the order in which the first operand lies in memory.
  int order[kMaxRank];
  int used = 0;
  for (int axis = 0; axis < shape_.rank(); ++axis) {
    if (shape_[axis] == 1) continue;
    if (stride(operands_[0], axis) < 0) Reverse(operands_, axis, shape_[axis]);
    int slot = used++;
    for (; slot > 0 && stride(operands_[0], order[slot - 1]) > stride(operands_[0], axis); --slot) {
      order[slot] = order[slot - 1];
    }
    order[slot] = axis;
  }

  int64_t extents[kMaxRank];
  int rank = 0;
  for (int index = 0; index < used; ++index) {
    const int axis = order[index];
    const auto continues = [&](const Operand& operand) {
      return stride(operand, axis) == stride(operand, order[rank - 1]) * extents[rank - 1];
    };
    if (rank > 0 && std::ranges::all_of(operands_, continues)) {
      extents[rank - 1] *= shape_[axis];
    } else {
      order[rank] = axis;
      extents[rank++] = shape_[axis];
    }
  }

  // The axis along which a transposed operand is contiguous comes second, into the plane.
  for (const Operand& operand : operands_) {
    for (int index = 2; index < rank; ++index) {
      if (stride(operand, order[index]) == operand.element_size && stride(operand, order[0]) != 0) {
        std::swap(order[1], order[index]);
        std::swap(extents[1], extents[index]);
      }
    }
  }

  shape_ = {1};
  for (int axis = 0; axis < rank; ++axis) shape_.Set(axis, extents[axis]);
  for (Operand& operand : operands_) {
    Strides merged;
    for (int axis = 0; axis < rank; ++axis) merged[axis] = stride(operand, order[axis]);
    operand.geometry.strides = merged;
  }
}

Plane Walk::PlaneAt(int operand, const Coordinates& at) const {
  const Strides& strides = operands_[operand].geometry.strides;
  return {static_cast<std::byte*>(operands_[operand].data) + ByteOffset(at, strides), strides[0],
          strides[1]};
}

int64_t Walk::MostPieces() const {
  int64_t size = 0;
  for (const Operand& operand : operands_) size += operand.element_size;
  return std::max<int64_t>(shape_.element_count() / (kPieceBytes / size), 1);
}

int64_t Walk::ThreadPieces() const {
  // Nothing says that different elements of an arbitrary accessor can be written at once.
  if (has_output_ && !operands_[0].in_memory()) return 1;
  const int64_t most = MostPieces();
  return most == 1 || Concurrency() == 1 ? 1 : std::min<int64_t>(most, 2 * Concurrency());
}

template <class Visit>
void Walk::ForEachTile(int64_t piece, int64_t pieces, Visit visit) const {
  if (shape_.empty()) return;
  const int64_t rows = shape_.element_count(1);
  int64_t x = 0;
  int64_t width = shape_[0];
  int64_t row = 0;
  int64_t end = rows;
  if (pieces > 1 && rows < 8 * pieces && rows < width) {
    x = SplitPoint(shape_[0], pieces, piece);
    width = SplitPoint(shape_[0], pieces, piece + 1) - x;
  } else if (pieces > 1) {
    row = SplitPoint(rows, pieces, piece);
    end = SplitPoint(rows, pieces, piece + 1);
  }
  Coordinates at = shape_.CoordinatesOf(row * shape_[0]);
  at[0] = x;
  while (row < end && width > 0) {
    const int64_t height = std::min(shape_[1] - at[1], end - row);
    visit(Tile{at, width, height});
    row += height;
    at[1] = 0;
    for (int axis = 2; axis < kMaxRank && ++at[axis] == shape_[axis]; ++axis) at[axis] = 0;
  }
}

void Walk::RunPiece(int64_t piece, int64_t pieces, Loop loop) const {
  Stager stager(*this);
  ForEachTile(piece, pieces, [&](const Tile& tile) { stager.Run(tile, loop); });
}

void Walk::Run(Loop loop) const {
  const int64_t pieces = ThreadPieces();
  ParallelFor(pieces, [&](int64_t piece) { RunPiece(piece, pieces, loop); });
}

void Walk::Copy() const {
  const int64_t size = operands_[0].element_size;
  if (!std::ranges::all_of(operands_, &Operand::in_memory)) {
    return Run([&](const Plane* planes, int64_t width, int64_t height) {
      CopyPlane({planes[1].origin, size, planes[1].y_stride},
                {planes[0].origin, size, planes[0].y_stride}, width, height, size);
    });
  }
  if (shape_.empty() || operands_[0].data == operands_[1].data) return;
  // Whole pixels are moved as single elements, which brings both spatial axes into the plane.
  const auto has_pixels = [&](const Operand& each) { return each.geometry.strides[0] == size; };
  if (shape_.rank() > 2 && shape_[0] < kShortRow && std::ranges::all_of(operands_, has_pixels) &&
      shape_[0] * size <= kMaxElementSize) {
    Operand pixels[] = {operands_[0], operands_[1]};
    for (Operand& each : pixels) {
      Strides& strides = each.geometry.strides;
      strides = {strides[1], strides[2], strides[3], strides[4], strides[5]};
      each.geometry.shape = shape_.Without(0);
      each.element_size *= shape_[0];
    }
    return Walk(pixels, /*has_output=*/true).Copy();
  }
  const int64_t pieces = ThreadPieces();
  ParallelFor(pieces, [&](int64_t piece) {
    ForEachTile(piece, pieces, [&](const Tile& tile) {
      CopyPlane(PlaneAt(1, tile.start), PlaneAt(0, tile.start), tile.width, tile.height, size);
    });
  });
}

bool Align(Operand& operand, const Operand& model, bool broadcast) {
  Geometry& own = operand.geometry;
  const Geometry& wanted = model.geometry;
  if (!operand.states_layout || !model.states_layout) own.layout = wanted.layout;
  const Shape shape = Relaid(own.shape, own.layout, wanted.layout);
  Strides strides = Relaid(own.strides, own.layout, wanted.layout);
  for (int axis = 0; axis < kMaxRank; ++axis) {
    if (shape[axis] == wanted.shape[axis]) continue;
    if (shape[axis] != 1 || !broadcast) return false;
    strides[axis] = 0;
  }
  // An accessor with no memory keeps its own axes, to which coordinates are translated.
  if (operand.in_memory()) own = {wanted.shape, strides, wanted.layout};
  return true;
}

}  // namespace weft::rows
