// Image formats: names for a data type and a number of channels, or for a set of planes.
module;

#include <cstdint>
#include <string>

export module weft.tensor.format;

export import weft.tensor.data_type;

export namespace weft {

// The first eight have one channel of the type that they name.
enum class Format : uint8_t {
  kUnknown,
  kU8,
  kS16,
  kU16,
  kS32,
  kU32,
  kF16,
  kBF16,
  kF32,
  kUv88,  // The chroma plane of NV12 and NV21.
  kRgb888,
  kRgba8888,
  kYuyv422,  // Y0 U Y1 V for each pair of pixels.
  kUyvy422,  // U Y0 V Y1 for each pair of pixels.
  kNv12,     // Y, then U and V interleaved at half the width and height.
  kNv21,     // As NV12, with V first.
  kIyuv,     // Y, then U, then V, the last two at half the width and height.
  kYuv444,   // Y, U and V at full size.
};

// What a format is made of, as TraitsOf gives it.
struct FormatTraits {
  const char* name;
  DataType type;  // Of every plane.
  int channels;   // Per pixel; 0 if there are several planes.
  int planes;
};

// The name, type, channels and planes of a format.
constexpr FormatTraits TraitsOf(Format format) {
  using enum DataType;
  constexpr FormatTraits kTraits[] = {
      {"unknown", kUnknown, 0, 0}, {"U8", kU8, 1, 1},      {"S16", kS16, 1, 1},
      {"U16", kU16, 1, 1},         {"S32", kS32, 1, 1},    {"U32", kU32, 1, 1},
      {"F16", kF16, 1, 1},         {"BF16", kBF16, 1, 1},  {"F32", kF32, 1, 1},
      {"UV88", kU8, 2, 1},         {"RGB888", kU8, 3, 1},  {"RGBA8888", kU8, 4, 1},
      {"YUYV422", kU8, 2, 1},      {"UYVY422", kU8, 2, 1}, {"NV12", kU8, 0, 2},
      {"NV21", kU8, 0, 2},         {"IYUV", kU8, 0, 3},    {"YUV444", kU8, 0, 3}};
  return kTraits[static_cast<int>(format)];
}

// "RGB888", "NV12" and so on.
std::string ToString(Format format) { return TraitsOf(format).name; }

}  // namespace weft
