module;

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tensor/status_macros.h"

module weft.gles.statistics;

import weft.gles.copy;
import weft.gles.glsl;
import weft.gles.results;
import weft.kernel.strides;
import weft.tensor.out_of_memory;

namespace weft::gles {
namespace {

using internal::CeilDivide;
using internal::Word;

constexpr std::string_view kDeclarations = R"(
layout(local_size_x = INVOCATIONS) in;
// u[0] is (offset, width, height, rows in all), u[1] the strides of x, y, channel and batch, u[2]
// (rows in a tile, columns in a tile, tiles across, tiles in a channel), and u[3] (channels, scale).
uniform ivec4 u[4];
layout(std430, binding = 0) readonly buffer Words { uint words[]; };
layout(std430, binding = 0) readonly buffer Quads { uvec4 quads[]; };
// A float stays as its bits.
#if BYTES == 4
int Element(uint word, int byte) { return int(word); }
#elif SIGNED
int Element(uint word, int byte) { return bitfieldExtract(int(word), 8 * byte, 8 * BYTES); }
#else
int Element(uint word, int byte) { return int(bitfieldExtract(word, 8 * byte, 8 * BYTES)); }
#endif
int ElementAt(int at) { return Element(words[at >> 2], at & 3); }
#define SELF int(gl_LocalInvocationID.x)
)";

// A group gives one tile of one channel to a statistic's Start, Take and Finish.
constexpr std::string_view kScan = R"(
int RowStart(int row, int origin) {
  int batch = u[0].w == u[0].z ? 0 : row / u[0].z;
  return origin + (row - batch * u[0].z) * u[1].y + batch * u[1].w;
}

void main() {
  int channel = GroupIndex() / u[2].w;
  int tile = GroupIndex() % u[2].w;
  bool real = channel < u[3].x;
  int left = tile % u[2].z * u[2].y;
  int width = min(u[0].y - left, u[2].y);
  int top = tile / u[2].z * u[2].x;
  int bottom = real ? min(top + u[2].x, u[0].w) : top;
  int origin = u[0].x + left * u[1].x + min(channel, u[3].x - 1) * u[1].z;
  Start(ElementAt(RowStart(top, origin)));
  for (int row = top; row < bottom; ++row) {
    int start = RowStart(row, origin);
    int head = min((-start & 15) / BYTES, width);
    int count = u[1].x == BYTES ? (width - head) * BYTES / 16 : 0;
    for (int i = SELF; i < count; i += INVOCATIONS) {
      uvec4 quad = quads[((start + 15) >> 4) + i];
      for (int byte = 0; byte < 16; byte += BYTES) Take(Element(quad[byte / 4], byte % 4));
    }
    int skipped = count * 16 / BYTES;
    for (int x = SELF; x < width - skipped; x += INVOCATIONS)
      Take(ElementAt(start + (x < head ? x : x + skipped) * u[1].x));
  }
  Finish(channel, real);
}
)";

// For statistics of which each tile gives one RESULT, from its invocations' Result and Merge.
constexpr std::string_view kMergeResults = R"(
layout(std430, binding = 1) writeonly buffer Results { RESULT results[]; };
shared RESULT merged[INVOCATIONS];
void Finish(int channel, bool real) {
  RESULT mine = Result();
  for (int apart = INVOCATIONS / 2; apart > 0; apart /= 2) {
    if (SELF >= apart && SELF < 2 * apart) merged[SELF] = mine;
    memoryBarrierShared();
    barrier();
    if (SELF < apart) mine = Merge(mine, merged[SELF + apart]);
  }
  if (SELF == 0 && real) results[GroupIndex()] = mine;
}
)";

// (least, greatest). Floats are compared as integers of the same order, since GLSL promises nothing
// of infinities and NaNs.
constexpr std::string_view kExtremes = R"(
#define RESULT ivec4
int least = 0x7fffffff, greatest = ~0x7fffffff;
void Start(int first) {}
void Take(int value) {
#if BYTES == 4
  if ((value & 0x7fffffff) > 0x7f800000) return;
  value ^= (value >> 31) & 0x7fffffff;
#endif
  least = min(least, value), greatest = max(greatest, value);
}
ivec4 Result() { return ivec4(least, greatest, 0, 0); }
ivec4 Merge(ivec4 a, ivec4 b) { return ivec4(min(a.x, b.x), max(a.y, b.y), 0, 0); }
)";

// (count, mean less origin, sum of squared distances from the mean, origin). A tile measures from
// its first value and an invocation from its own, so a large mean does not drown a small deviation.
constexpr std::string_view kMoments = R"(
#define RESULT vec4
float origin, pivot = 0.0, count = 0.0, sum = 0.0, squares = 0.0;
float Scaled(int value) {
  return BYTES == 4 ? intBitsToFloat(value) * intBitsToFloat(u[3].y) : float(value);
}
void Start(int first) { origin = Scaled(first); }
void Take(int value) {
  pivot = count == 0.0 ? Scaled(value) : pivot;
  float distance = Scaled(value) - pivot;
  count += 1.0, sum += distance, squares += distance * distance;
}
vec4 Result() {
  float mean = sum / max(count, 1.0);
  return vec4(count, count == 0.0 ? 0.0 : pivot - origin + mean, squares - sum * mean, origin);
}
vec4 Merge(vec4 a, vec4 b) {
  float apart = b.y - a.y, share = b.x / max(a.x + b.x, 1.0);
  return vec4(a.x + b.x, a.y + apart * share, a.z + b.z + apart * share * apart * a.x, a.w);
}
)";

// A group counts in shared memory, and then adds to the totals.
constexpr std::string_view kHistogram = R"(
layout(std430, binding = 1) buffer Totals { uint totals[]; };
shared uint counts[256];
void Start(int first) {
  for (int value = SELF; value < 256; value += INVOCATIONS) counts[value] = 0u;
  memoryBarrierShared();
  barrier();
}
void Take(int value) { atomicAdd(counts[value], 1u); }
void Finish(int channel, bool real) {
  memoryBarrierShared();
  barrier();
  for (int value = SELF; value < 256; value += INVOCATIONS) {
    if (counts[value] != 0u) atomicAdd(totals[256 * channel + value], counts[value]);
  }
}
)";

// Enough tiles to fill a large GPU, and few enough that the host finishes them at once. The bounds
// on one tile keep an invocation's loops under llvmpipe's limit.
constexpr int64_t kUsualTiles = 512;
constexpr int64_t kLeastTileBytes = 1 << 14;
constexpr int64_t kMostTilePixels = 1 << 18;
constexpr int64_t kMostTileRows = 1 << 10;

// An image cut into tiles.
class Scan {
 public:
  static absl::StatusOr<Scan> Of(const AnyView& image) {
    WEFT_RETURN_IF_ERROR(image.ValidateInput("image"));
    const FeatureShape size = image.geometry().feature_shape();
    if (image.shape().significant_rank() > 4 || size.channels > kMaxImageExtent ||
        image.shape().element_count() > INT32_MAX) {
      return absl::InvalidArgumentError(absl::StrCat("image has shape ", image.shape(),
                                                     "; expected at most 4 axes, ", kMaxImageExtent,
                                                     " channels and 2^31 - 1 elements"));
    }
    return Scan(image, size);
  }

  int64_t channels() const { return size_.channels; }

  // `statistic` is a piece of GLSL that lives for ever.
  absl::Status Submit(const std::string_view& statistic, std::string_view finish,
                      const Buffer& results, float scale = 1) const {
    const Context& context = image_.context();
    const int most = std::min(context.limits().group_size[0], context.limits().group_invocations);
    WEFT_ASSIGN_OR_RETURN(
        const Program* program,
        internal::Specialize(
            context, &statistic,
            {{"INVOCATIONS", most >= 1024 ? 512 : 128},
             {"BYTES", SizeOf(image_.type())},
             {"SIGNED", IsSigned(image_.type())}},
            [&] { return absl::StrCat(kDeclarations, statistic, finish, kScan); }));
    const int64_t numbers[] = {offset_,          size_.width,
                               size_.height,     rows(),
                               strides_.x,       strides_.y,
                               strides_.channel, strides_.batch,
                               tile_rows_,       columns_,
                               across(),         tiles(),
                               channels(),       std::bit_cast<int32_t>(scale)};
    std::array<uint32_t, std::size(numbers)> words;
    std::ranges::transform(numbers, words.begin(), Word);
    const Binding buffers[] = {Reads(image_.buffer()), Writes(results)};
    return Dispatch(context, *program, buffers, words, Groups::Folded(tiles() * channels()));
  }

  // What `finish` makes of each channel's results, which are four of T for each tile.
  template <class T, class Finish>
  auto Reduce(const std::string_view& statistic, float scale, Finish finish) const
      -> absl::StatusOr<std::vector<decltype(finish({}))>> {
    WEFT_RETURN_IF_ERROR(image_ops::CheckHasStatistics(image_.type(), image_.shape()));
    std::vector<std::array<T, 4>> all(tiles() * channels());
    WEFT_RETURN_IF_ERROR(internal::Collect(
        image_.context(), std::as_writable_bytes(std::span(all)),
        [&](const Buffer& results) { return Submit(statistic, kMergeResults, results, scale); }));
    std::vector<decltype(finish({}))> finished;
    finished.reserve(channels());
    for (int64_t channel = 0; channel < channels(); ++channel)
      finished.push_back(finish(std::span(all).subspan(channel * tiles(), tiles())));
    return finished;
  }

 private:
  Scan(const AnyView& image, const FeatureShape& size)
      : image_(image),
        size_(size),
        strides_(kernel::ImageStrides::Of(image.geometry())),
        offset_(image.offset()) {
    if (image.shape().empty()) return;
    // The pixels' order does not matter, so they are taken in that of memory.
    if (strides_.x < 0) offset_ += strides_.x * (size.width - 1), strides_.x = -strides_.x;
    if (strides_.y < 0) offset_ += strides_.y * (size.height - 1), strides_.y = -strides_.y;
    if (size.height > 1 && (size.width == 1 || strides_.y < strides_.x))
      std::swap(strides_.x, strides_.y), std::swap(size_.width, size_.height);
    // Rows that follow one another are one long row.
    if (strides_.y == strides_.x * size_.width) size_.width *= size_.height, size_.height = 1;
    const int64_t pixels =
        std::clamp(__builtin_align_up(CeilDivide(image.shape().element_count(), kUsualTiles), 4096),
                   kLeastTileBytes / SizeOf(image.type()), kMostTilePixels);
    columns_ = std::min(size_.width, pixels);
    tile_rows_ = std::min(pixels / columns_, kMostTileRows);
  }

  int64_t rows() const { return size_.height * size_.batches; }
  int64_t across() const { return CeilDivide(size_.width, columns_); }
  int64_t tiles() const { return across() * CeilDivide(rows(), tile_rows_); }

  const AnyView& image_;
  FeatureShape size_;
  kernel::ImageStrides strides_;
  int64_t offset_;
  int64_t columns_ = 1;
  int64_t tile_rows_ = 1;
};

Extremes FinishExtremes(std::span<const std::array<int32_t, 4>> tiles, DataType type) {
  int32_t least = INT32_MAX;
  int32_t greatest = INT32_MIN;
  for (const auto& tile : tiles)
    least = std::min(least, tile[0]), greatest = std::max(greatest, tile[1]);
  if (least > greatest) return {NAN, NAN};  // Every value was.
  const auto value = [&](int32_t key) -> double {
    if (!IsFloat(type)) return key;
    return std::bit_cast<float>(key < 0 ? key ^ INT32_MAX : key);
  };
  return {value(least), value(greatest)};
}

Moments FinishMoments(std::span<const std::array<float, 4>> tiles) {
  const double pivot = double{tiles[0][3]} + tiles[0][1];
  double pixels = 0;
  double sum = 0;
  double squares = 0;
  for (const auto& [count, mean, spread, origin] : tiles) {
    const double distance = origin - pivot + mean;
    pixels += count;
    sum += count * distance;
    squares += spread + count * distance * distance;
  }
  const double offset = sum / pixels;
  return {pivot + offset, std::sqrt(std::max(squares / pixels - offset * offset, 0.0))};
}

}  // namespace

absl::StatusOr<std::vector<Extremes>> MinMax(const AnyView& image) {
  WEFT_ASSIGN_OR_RETURN(const Scan scan, Scan::Of(image));
  return scan.Reduce<int32_t>(kExtremes, 1, [&](std::span<const std::array<int32_t, 4>> tiles) {
    return FinishExtremes(tiles, image.type());
  });
}

absl::StatusOr<std::vector<Moments>> MeanDeviation(const AnyView& image) {
  WEFT_ASSIGN_OR_RETURN(const Scan scan, Scan::Of(image));
  WEFT_ASSIGN_OR_RETURN(std::vector<Moments> moments,
                        scan.Reduce<float>(kMoments, 1, FinishMoments));
  const auto is_finite = [](const Moments& each) { return std::isfinite(each.deviation); };
  if (std::ranges::all_of(moments, is_finite)) return moments;

  // The squares of floats past 2^60 or so overflow, so such an image is tried again, scaled down.
  constexpr float kScale = 0x1p-80f;
  WEFT_ASSIGN_OR_RETURN(const auto scaled, scan.Reduce<float>(kMoments, kScale, FinishMoments));
  for (size_t channel = 0; channel < moments.size(); ++channel) {
    if (!is_finite(moments[channel]))
      moments[channel] = {scaled[channel].mean / kScale, scaled[channel].deviation / kScale};
  }
  return moments;
}

absl::StatusOr<std::vector<ByteCounts>> Histogram(const AnyView& image) {
  WEFT_ASSIGN_OR_RETURN(const Scan scan, Scan::Of(image));
  WEFT_RETURN_IF_ERROR(image.ExpectType("image", DataType::kU8));
  std::vector<ByteCounts> counts;
  std::vector<uint32_t> words;
  WEFT_RETURN_IF_ERROR(UnlessOutOfMemory("each channel's counts", [&] {
    counts.resize(scan.channels());
    words.resize(256 * counts.size());
    return absl::OkStatus();
  }));
  if (image.shape().empty()) return counts;
  const Context& context = image.context();
  WEFT_RETURN_IF_ERROR(internal::Collect(
      context, std::as_writable_bytes(std::span(words)),
      [&](const Buffer& results) -> absl::Status {
        WEFT_ASSIGN_OR_RETURN(const AnyView totals,
                              AnyView::Temporary(context, DataType::kU32, {words.size()}));
        WEFT_RETURN_IF_ERROR(internal::Repeat({}, totals));
        WEFT_RETURN_IF_ERROR(scan.Submit(kHistogram, "", totals.buffer()));
        return Copy(totals, {results, 0, totals.type(), totals.geometry()});
      }));
  for (size_t channel = 0; channel < counts.size(); ++channel)
    std::copy_n(&words[256 * channel], 256, counts[channel].begin());
  return counts;
}

}  // namespace weft::gles
