module;

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <utility>

#include "tensor/status_macros.h"

module weft.ops.image.channel_totals;

namespace weft::image_ops {

absl::StatusOr<Tiles> Tiles::Of(const AnyView& image) {
  WEFT_RETURN_IF_ERROR(image.ValidateInput("image"));
  const FeatureShape size = image.geometry().feature_shape();
  if (image.shape().significant_rank() > 4 || size.channels > kMaxImageExtent) {
    return absl::InvalidArgumentError(absl::StrCat("image has shape ", image.shape(),
                                                   "; expected at most 4 axes and ",
                                                   kMaxImageExtent, " channels"));
  }
  Tiles tiles;
  kernel::Surface& surface = tiles.surface_ = kernel::Surface::Of(image);
  tiles.width_ = size.width;
  tiles.height_ = size.height;
  tiles.batches_ = image.shape().empty() ? 0 : size.batches;
  // The order of pixels does not matter, so they are taken as they lie in memory.
  if (size.height > 1 && surface.y != 0 && std::abs(surface.y) < std::abs(surface.x)) {
    std::swap(surface.x, surface.y);
    std::swap(tiles.width_, tiles.height_);
  }
  if (surface.x < 0 && !image.shape().empty()) {
    surface.origin += (tiles.width_ - 1) * surface.x;
    surface.x = -surface.x;
  }
  const bool in_pixels = surface.channel == SizeOf(image.type());
  tiles.channels_ = in_pixels ? std::max<int64_t>(size.channels, 1) : 1;
  tiles.planes_ = in_pixels ? 1 : size.channels;

  // Long runs are read fastest, but there should be enough tiles to share among threads.
  constexpr int64_t kWidest = kMostPixelsInTile / kRowsAtOnce;
  const int64_t pixels = size.width * size.height;
  const int64_t wanted = std::clamp<int64_t>(pixels >> 15, 1, 8);
  if (surface.y == tiles.width_ * surface.x && pixels >= 256) {
    // Rows that follow one another can be cut anywhere, so they are cut into whole vectors.
    const int64_t count = std::max((pixels + kMostPixelsInTile - 1) / kMostPixelsInTile, wanted);
    tiles.height_ = count * kRowsAtOnce;
    tiles.width_ = pixels / tiles.height_ / 32 * 32;
    tiles.height_ = pixels / tiles.width_;
    tiles.rest_ = pixels % tiles.width_;
    surface.y = tiles.width_ * surface.x;
  }
  tiles.tile_width_ = std::clamp<int64_t>(tiles.width_, 1, kWidest);
  tiles.tile_height_ =
      std::clamp<int64_t>(tiles.height_ / wanted / kRowsAtOnce, 1, kWidest / tiles.tile_width_) *
      kRowsAtOnce;
  tiles.across_ = (tiles.width_ + tiles.tile_width_ - 1) / tiles.tile_width_;
  tiles.down_ = (tiles.height_ + tiles.tile_height_ - 1) / tiles.tile_height_;
  return tiles;
}

Tiles::Tile Tiles::operator[](int64_t index) const {
  const int64_t in_plane = down_ * across_ + (rest_ > 0);
  const int64_t plane = index / in_plane;
  const int64_t channel = plane % planes_;
  const int64_t top = index % in_plane / across_ * tile_height_;
  const int64_t left = index % in_plane % across_ * tile_width_;
  if (top >= height_) return {surface_.At(0, height_, channel, plane / planes_), rest_, 1, channel};
  return {surface_.At(left, top, channel, plane / planes_), std::min(tile_width_, width_ - left),
          std::min(tile_height_, height_ - top), channel};
}

int64_t Tiles::TaskCount(int64_t least_pixels) const {
  const int64_t worthwhile =
      width_ * height_ * planes_ * batches_ / std::max<int64_t>(least_pixels, 1);
  return worthwhile < 2 ? 1 : std::min<int64_t>({worthwhile, size(), Concurrency()});
}

}  // namespace weft::image_ops
