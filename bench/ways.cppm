// The image operators, and the ways in which their tensors may lie, for the suites that look for
// slow corners on the CPU and on the GPU.
module;

#include <array>
#include <cstdint>
#include <functional>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

export module weft.bench.ways;

export import weft.ops.image;
export import weft.tensor;

export namespace weft::bench {

// How an image lies in its tensor. All but kPlanar are interleaved.
enum class Kind : uint8_t {
  kDense,
  kPlanar,
  kCropped,
  kMirrored,
  kUpsideDown,
  kTransposed,
  kSomeChannels
};

// The tensor that holds an image of this kind.
absl::StatusOr<TensorInfo> RoomFor(const ImageInfo& image, Kind kind) {
  FeatureShape room = image.size;
  if (kind == Kind::kCropped) room = {room.width + 7, room.height + 2, room.channels};
  if (kind == Kind::kTransposed) std::swap(room.width, room.height);
  if (kind == Kind::kSomeChannels) ++room.channels;
  const Layout layout = kind == Kind::kPlanar ? Layout::kNchw : Layout::kNhwc;
  return TensorInfo::Create(room.In(layout), image.type, layout);
}

// The image within that tensor.
template <class V>
absl::StatusOr<V> ImageIn(const V& room, const FeatureShape& size, Kind kind) {
  switch (kind) {
      // clang-format off
    case Kind::kCropped:      return CropRect(room, {3, 1, size.width, size.height});
    case Kind::kMirrored:     return Flip(room, 1);
    case Kind::kUpsideDown:   return Flip(room, 2);
    case Kind::kTransposed:   return Permute(room, {0, 2, 1});
    case Kind::kSomeChannels: return Crop(room, {{}, size.In(room.layout())});
    default:                  return room;
      // clang-format on
  }
}

// The kinds of a call's input and output.
struct Way {
  std::string name;
  Kind from;
  Kind to;
};

// Those other than dense to dense that differ for this many channels.
std::vector<Way> AwkwardWays(int64_t channels) {
  using enum Kind;
  std::vector<Way> ways = {{"cropped", kCropped, kCropped},
                           {"upside_down", kUpsideDown, kUpsideDown},
                           {"from_mirrored", kMirrored, kDense},
                           {"from_transposed", kTransposed, kDense},
                           {"from_some_channels", kSomeChannels, kDense}};
  if (channels == 1) return ways;
  ways.insert(ways.end(), {{"planar", kPlanar, kPlanar},
                           {"from_planar", kPlanar, kDense},
                           {"to_planar", kDense, kPlanar}});
  return ways;
}

// An operator of one image, and the types that it takes.
struct Operator {
  std::string name;
  std::function<AnyImage(const AnyImage&)> apply;
  std::vector<DataType> types = {DataType::kU8, DataType::kU16, DataType::kS16, DataType::kF32};
};

// One of each family, for an input of this size.
std::vector<Operator> Operators(int64_t width, int64_t height) {
  using enum DataType;
  static constexpr std::array<float, 9> kWeights = {.1f, .2f, .1f, 0, .2f, .1f, .1f, 0, .2f};
  static constexpr auto kTable = [] {
    std::array<uint8_t, 256> table;
    std::iota(table.rbegin(), table.rend(), 0);
    return table;
  }();
  const auto smaller = [&](Interpolation how) {
    return Resize{how, width * 2 / 3 + 1, height * 2 / 3 + 1};
  };
  return {{"threshold", Threshold{100}},
          {"add", [](const AnyImage& in) { return Add{}(in, in); }},
          {"convert", Convert<float>{.scale = 0.5f}},
          {"lut", LookUp{kTable}, {kU8}},
          {"gaussian5", GaussianBlur{5}},
          {"box15", BoxBlur{15}},
          {"filter2d3", Filter2d{kWeights, 3}},
          {"sobel", Sobel{.dx = 1}},
          {"erode3", Erode{3}},
          {"median3", Median{3}},
          {"nearest", smaller(Interpolation::kNearest)},
          {"bilinear", smaller(Interpolation::kBilinear)},
          {"area", smaller(Interpolation::kArea)},
          {"pyramid_down", PyramidDown{}},
          {"pyramid_up", PyramidUp{}},
          {"warp", WarpAffine{{0.9, 0.3, -5, -0.3, 0.9, 20}}},
          {"edges", Edges{}, {kU8, kF32}},
          {"harris", HarrisResponse{}, {kU8, kF32}}};
}

}  // namespace weft::bench
