module;

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <utility>

module weft.ops.conv.job;

import weft.iterate.executor;

namespace weft::conv {
namespace {

// A few microseconds of float multiply-adds: less is not worth handing to another thread.
constexpr double kLeastCostPerThread = 150'000;
// With fewer pixels than this for each thread, it is reading the weights that must be shared.
constexpr int64_t kLeastPixelsPerThread = 48;
// A thread keeps its share of a smaller map, which stays in its cache from one layer to the next.
constexpr int64_t kLeastPixelsToHandOver = 16 << 10;

// An output this large will have left the cache by the time that the next layer reads it.
constexpr int64_t kLeastBytesToStream = 16 << 20;

// Hardware prefetching stops at a page, so threads do not share one of scratch memory.
constexpr int64_t kPageBytes = 4096;

}  // namespace

Job::Job(const Chain& chain, const Sliding& sliding, const SlidingPlan& plan, const AnyView& input,
         const AnyView* residual, const AnyView& output)
    : chain_(chain),
      input_(input),
      residual_(residual),
      output_(output),
      sliding_(sliding),
      pads_(plan.pads),
      margin_(plan.margin),
      row_period_(sliding.dilation.y / std::gcd(sliding.stride.y, sliding.dilation.y)) {
  // Pixel by pixel, evenly spaced rows are as good as one, and so are evenly spaced images.
  const FeatureShape size = output.geometry().feature_shape();
  const auto all = [&](auto holds) {
    return holds(input) && holds(output) && (residual == nullptr || holds(*residual));
  };
  const auto rows_join = [](const AnyView& view) { return Map::Of(view, 0).is_line(); };
  const auto images_join = [&](const AnyView& view) {
    const Map first = Map::Of(view, 0);
    return Map::Of(view, 1).data == first.At(size.width * size.height, 0);
  };
  const bool joins = !chain.slides() && all(rows_join);
  const int64_t images = joins && size.batches > 1 && all(images_join) ? size.batches : 1;
  width_ = joins ? size.width * size.height * images : size.width;
  height_ = joins ? 1 : size.height;
  rows_ = height_ * size.batches / images;
  Tile largest = Image(0);
  Split();
  largest.output.width = CeilDivide(width_, column_parts_);
  largest.output.height = CeilDivide(std::min(height_, CeilDivide(rows_, row_parts_)), row_period_);
  banding_ = chain.PlanBands(
      largest, output.shape().element_count() * SizeOf(output.type()) >= kLeastBytesToStream);
  banding_.scratch_bytes = RoundUp(banding_.scratch_bytes, kPageBytes);
}

Tile Job::Image(int64_t batch) const {
  const auto like_output = [&](const AnyView& view) {
    return Map::Of(view, batch).Crop(0, 0, width_, height_);
  };
  return {chain_.slides() ? Map::Of(input_, batch, margin_) : like_output(input_),
          margin_.top - pads_.top, margin_.left - pads_.left,
          residual_ != nullptr ? like_output(*residual_) : Map{}, like_output(output_)};
}

void Job::Split() {
  const int64_t pixels = rows_ * width_;
  const double cost = static_cast<double>(pixels) * static_cast<double>(chain_.CostPerPixel());
  const auto threads =
      static_cast<int64_t>(std::clamp<double>(cost / kLeastCostPerThread, 1, Concurrency()));

  const int64_t channel_steps = CeilDivide(chain_.output_channels(), chain_.ChannelStep());
  for (int64_t parts = 1; parts <= std::min(threads, channel_steps); ++parts) {
    if (threads % parts != 0) continue;
    channel_parts_ = parts;
    // Threads that write parts of the same pixels fetch each other's cache lines, which only the
    // work of a matrix makes up for.
    const int64_t rest = threads / parts;
    if (chain_.projects() ? pixels >= kLeastPixelsPerThread * rest
                          : !chain_.expands() && rows_ >= rest)
      break;
  }
  const int64_t parts = threads / channel_parts_;
  if (rows_ < 4 * parts && rows_ % parts != 0 && width_ >= (rows_ == 1 ? 6 : 16) * parts) {
    column_parts_ = parts;
  } else {
    row_parts_ = std::min(parts, rows_);
  }
  threads_ = row_parts_ * column_parts_ * channel_parts_;

  // A large job is cut finer, so that a slow core does not hold up the others.
  if (threads_ > 1 && row_parts_ == threads_) {
    const int64_t least_rows = std::max(32 * row_period_, kLeastPixelsToHandOver / width_);
    row_parts_ *= std::clamp<int64_t>(rows_ / (threads_ * least_rows), 1, 8);
  }
}

void Job::Run(std::byte* scratch) const {
  const int64_t tasks = row_parts_ * column_parts_ * channel_parts_;
  std::atomic<int64_t> next = threads_;
  ParallelFor(threads_, [&](int64_t thread) {
    std::byte* const own = scratch + thread * banding_.scratch_bytes;
    RunTask(thread, own);
    if (tasks == threads_) return;
    for (int64_t task = next++; task < tasks; task = next++) RunTask(task, own);
  });
}

void Job::RunTask(int64_t task, std::byte* scratch) const {
  const auto share = [&task](int64_t total, int64_t parts) {
    const int64_t index = std::exchange(task, task / parts) % parts;
    return std::pair(SplitPoint(total, parts, index), SplitPoint(total, parts, index + 1));
  };
  const int64_t channels = chain_.output_channels();
  const int64_t step = chain_.ChannelStep();
  const auto [first_step, end_step] = share(CeilDivide(channels, step), channel_parts_);
  const auto [left, right] = share(width_, column_parts_);
  const auto [first_row, end_row] = share(rows_, row_parts_);
  for (int64_t row = first_row; row < end_row; row += height_ - row % height_) {
    const int64_t top = row % height_;
    const int64_t rows = std::min(end_row - row, height_ - top);
    const auto part = [&](const Map& map) {
      return map.Crop(left, top, right - left, rows)
          .Channels(first_step * step, std::min(end_step * step, channels) - first_step * step);
    };
    const Tile image = Image(row / height_);
    RunPhases(
        {image.input, image.top + top * sliding_.stride.y, image.left + left * sliding_.stride.x,
         part(image.residual), part(image.output), first_step * step},
        scratch);
  }
}

// Runs a tile whose kernel is dilated along y as several whose kernels are not.
void Job::RunPhases(const Tile& tile, std::byte* scratch) const {
  const int64_t dilation = sliding_.dilation.y;
  for (int64_t phase = 0; phase < std::min(row_period_, tile.output.height); ++phase) {
    const int64_t row = tile.top + phase * sliding_.stride.y;
    const int64_t top = FloorDivide(row, dilation);
    chain_.Run({tile.input.EveryNthRow(row - top * dilation, dilation), top, tile.left,
                tile.residual.EveryNthRow(phase, row_period_),
                tile.output.EveryNthRow(phase, row_period_), tile.first_channel},
               banding_, scratch);
  }
}

}  // namespace weft::conv
