module;

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "ops/conv/simd/move.h"
#include "ops/conv/simd/multiply.h"
#include "ops/conv/simd/strassen.h"

module weft.ops.conv.matrix_stage;

namespace weft::conv {
namespace {

// Passes are a multiple of this many pixels, which the kernel's tiles divide.
constexpr int64_t kPassStep = 24;

// Deals out the rows of a map, as what to fetch while a number of pixels are computed.
class FetchQueue {
 public:
  FetchQueue(const Map& upcoming, int64_t pixels)
      : rows_(!upcoming.has_dense_rows() ? Map{}
              : upcoming.is_line()       ? upcoming.Line()
                                         : upcoming),
        pixels_per_row_(RoundUp(CeilDivide(pixels, std::max<int64_t>(rows_.height, 1)), kPassStep)),
        bytes_per_pixel_(
            CeilDivide(rows_.width * rows_.pixel_stride, std::min(pixels, pixels_per_row_))) {}

  int64_t pixels_left_in_row() const { return pixels_per_row_ - done_; }

  Lookahead Take(int64_t pixels) {
    const Lookahead lookahead{rows_.data + done_ * bytes_per_pixel_, pixels * bytes_per_pixel_};
    done_ += pixels;
    if (done_ == pixels_per_row_) {
      rows_.data += rows_.row_stride;
      done_ = 0;
    }
    return lookahead;
  }

 private:
  Map rows_;
  int64_t pixels_per_row_;
  int64_t bytes_per_pixel_;
  int64_t done_ = 0;
};

}  // namespace

int64_t MatrixStage::EncodedPixelBytes() const {
  return uses_strassen() ? strassen::EncodedBytes(depth()) / 2 : SegmentLanes() * kLaneBytes;
}

// 8-bit inputs are encoded a few at a time, to stay in the first cache; but every pass reads all
// the weights, so larger weights get longer passes.
int64_t MatrixStage::MostPixelsPerPass() const {
  const int64_t bytes = std::clamp<int64_t>(weight_bytes(), 12 << 10, 208 << 10);
  return RoundUp(bytes / EncodedPixelBytes() + 1, kPassStep);
}

int64_t MatrixStage::ScratchBytes(int64_t columns, int64_t rows) const {
  if (course_) {
    return segments_ * int64_t{sizeof(int64_t)} +
           course_->ReachX(columns) * course_->ReachY(rows) * input_channels_ * ValueBytes() +
           kLaneBytes;
  }
  if (packing_.form() == Form::kFloat) return 0;
  return RoundUp(std::min(columns * rows, MostPixelsPerPass()), 2) * EncodedPixelBytes() +
         kLaneBytes;
}

// For a line of outputs.
MultiplyArgs MatrixStage::ArgsFor(const Map& output, int64_t first_channel) const {
  const int64_t first_vector = first_channel / packing_.lanes();
  MultiplyArgs args{};
  args.segment_lanes = uses_strassen() ? strassen::HalfDepth(depth()) / 2 : SegmentLanes();
  args.pixels = output.width;
  args.weights = packing_.weights() + first_vector * VectorBytes();
  args.needs_integers = packing_.needs_integers() + first_vector;
  args.channels = output.channels;
  args.epilogue = packing_.epilogue();
  args.output = output.data;
  args.output_pitch = output.pixel_stride;
  return args;
}

// Puts the input of `args` into the kernel's form in `scratch`, and points them there.
void MatrixStage::EncodeInput(MultiplyArgs& args, std::byte* scratch) const {
  const int64_t pitch = uses_strassen() ? strassen::EncodedBytes(depth()) : depth() * ValueBytes();
  const Runs runs{args.input, args.input_pitch, scratch, pitch, args.pixels, depth()};
  if (uses_strassen()) {
    strassen_.encode(runs, packing_.input_flip());
  } else {
    Encode(runs, packing_.form(), packing_.input_flip());
  }
  args.input = scratch;
  args.input_pitch = pitch;
}

void MatrixStage::Run(const Map& input, const Map& residual, const Map& output,
                      int64_t first_channel, std::byte* scratch, const Traffic& traffic) const {
  const Form form = packing_.form();
  const bool encodes = form == Form::kPairs ||
                       (form == Form::kQuads && (packing_.input_flip() != 0 || depth() % 4 != 0));
  const bool streams = traffic.streams && CanStream(output);
  FetchQueue queue(traffic.upcoming, output.width * output.height);
  const auto multiply = [&](const Map& in, const Map& added, const Map& out) {
    const int64_t pass = encodes ? EvenPiece(in.width, MostPixelsPerPass(), kPassStep) : in.width;
    for (int64_t x = 0, count = 0; x < in.width; x += count) {
      count = std::min({pass, in.width - x, queue.pixels_left_in_row()});
      MultiplyArgs args = ArgsFor(out.Crop(x, 0, count, 1), first_channel);
      args.residual = added.At(x, 0);
      args.residual_pitch = added.pixel_stride;
      args.input = in.At(x, 0);
      args.input_pitch = in.pixel_stride;
      args.streams = streams;
      if (encodes) EncodeInput(args, scratch);
      kernel_(args, queue.Take(count));
    }
  };
  ForEachLine(multiply, input, residual, output);
  if (streams) FinishStreaming();
  packing_.ApplyTable(output);
}

// Stores that go round the cache are slow unless those of one panel fill whole lines of it.
bool MatrixStage::CanStream(const Map& output) const {
  const bool one_panel = output.has_dense_rows() && output.channels <= panel_channels_;
  const auto places = reinterpret_cast<uintptr_t>(output.data) | output.row_stride |
                      output.pixel_stride | output.pixel_bytes();
  return packing_.form() == Form::kFloat &&
         places % (one_panel ? packing_.vector_bytes() : kAlignment) == 0;
}

void MatrixStage::Slide(const Neighbourhood& input, const Map& output, int64_t first_channel,
                        std::byte* scratch) const {
  const Course& course = *course_;
  const std::span gaps(reinterpret_cast<int64_t*>(scratch), segments_ - 1);
  const Map padded = Map::Packed(scratch + segments_ * sizeof(int64_t), course.ReachX(output.width),
                                 course.ReachY(output.height), input_channels_, ValueBytes(),
                                 input_channels_ * ValueBytes());
  EncodePadded(input, padded);
  const int64_t per_row = segments_ / course.rows;
  const auto start = [&](int64_t segment) {
    return padded.At(segment % per_row * course.dilation_x, segment / per_row);
  };
  for (int64_t segment = 0; segment + 1 < segments_; ++segment) {
    gaps[segment] = start(segment + 1) - start(segment) - SegmentLanes() * kLaneBytes;
  }
  for (int64_t y = 0; y < output.height; ++y) {
    MultiplyArgs args = ArgsFor(output.Row(y), first_channel);
    args.input = padded.At(0, y * course.stride_y);
    args.input_pitch = course.stride_x * padded.pixel_stride;
    args.gaps = gaps;
    kernel_(args, {});
  }
  packing_.ApplyTable(output);
}

void MatrixStage::EncodePadded(const Neighbourhood& input, const Map& padded) const {
  const int64_t begin = std::clamp<int64_t>(-input.left, 0, padded.width);
  const int64_t end = std::clamp(input.rows.width - input.left, begin, padded.width);
  const auto pad = [&](std::byte* from, std::byte* to) {
    if (packing_.form() == Form::kPairs) {
      std::fill(reinterpret_cast<int16_t*>(from), reinterpret_cast<int16_t*>(to),
                packing_.input_zero());
    } else {
      std::fill(from, to, static_cast<std::byte>(packing_.input_zero()));
    }
  };
  std::byte* written = padded.data;
  for (int64_t y = 0; y < padded.height && begin < end; ++y) {
    const std::byte* const row = input.Row(y);
    if (row == nullptr) continue;
    pad(written, padded.At(begin, y));
    Encode({row + (input.left + begin) * input.rows.pixel_stride, input.rows.pixel_stride,
            padded.At(begin, y), padded.pixel_stride, end - begin, input.rows.pixel_bytes()},
           packing_.form(), packing_.input_flip());
    written = padded.At(end, y);
  }
  pad(written, padded.At(0, padded.height));
}

}  // namespace weft::conv
