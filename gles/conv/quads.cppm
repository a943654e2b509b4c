// How the convolution and pooling shaders see feature maps: four channels at a time, as a vec4 of
// floats or an ivec4 of 8-bit values. Signed bytes are seen with 128 added, so that one shader
// serves both 8-bit types.
module;

#include <cstdint>
#include <string>
#include <string_view>

export module weft.gles.conv.quads;

export import weft.gles.glsl;
export import weft.gles.view;
export import weft.reference.spec.sliding;

export namespace weft::gles::internal {

constexpr int64_t QuadsOf(int64_t channels) { return CeilDivide(channels, 4); }
constexpr int32_t Int(int64_t value) { return static_cast<int32_t>(value); }

// What is added to a stored value of this type.
constexpr int32_t LiftOf(DataType type) { return StorageType(type) == DataType::kS8 ? 128 : 0; }

// A feature map as two ivec4 uniforms. It counts in quads if it is packed, so that each is one
// aligned load, and otherwise in elements.
struct MapWords {
  // `multiplier` lanes in a row read the same channel.
  static MapWords Of(const AnyView& view, int64_t multiplier = 1);

  inline bool packed() const { return channel_stride == kPacked; }

  // Whether a row's pixels, and not a pixel's channels, lie closest together.
  inline bool planar() const {
    return !packed() && (channels == 1 || __builtin_abs(x_stride) < __builtin_abs(channel_stride));
  }

  // How many loads a quad takes; 0 stands for the one wide load of a packed map.
  inline int loads() const {
    if (packed()) return 0;
    return channels < 4 && multiplier == 1 ? channels : 4;
  }

  static constexpr int32_t kPacked = INT32_MIN;

  int32_t offset = 0;
  int32_t x_stride = 0;
  int32_t y_stride = 0;
  int32_t batch_stride = 0;
  int32_t channel_stride = kPacked;
  int32_t channels = 0;
  uint32_t sign_bits = 0;
  int32_t multiplier = 1;
};

// A kernel's course over a map, as three ivec4 uniforms.
struct WindowWords {
  static WindowWords Of(XY kernel, const Sliding& sliding, const SlidingPlan& plan);

  // The side of a kernel that has shaders of its own: 3, 5 or 7, with a stride of 1 or 2 and no
  // dilation. 0 for any other.
  inline int fixed_side() const {
    const bool plain = kernel_x == kernel_y && stride_x == stride_y && stride_x <= 2 &&
                       dilation_x == 1 && dilation_y == 1;
    return plain && (kernel_x == 3 || kernel_x == 5 || kernel_x == 7) ? kernel_x : 0;
  }

  int32_t input_width, input_height, output_width, output_height;
  int32_t kernel_x, kernel_y, stride_x, stride_y;
  int32_t pad_left, pad_top, dilation_x, dilation_y;
};

// The uniforms with which every such shader's `u` starts.
struct FeatureWords {
  MapWords input;
  MapWords output;
  WindowWords window;
  // What a shader makes of these is its own affair.
  int32_t items = 0;
  int32_t extra[3] = {};
};

// Declares `uniform ivec4 u[UNIFORMS]`, QUAD, the input at binding 0 and the output at binding 1.
// It needs the macros UNIFORMS, INTEGER, INPUT_LOADS and OUTPUT_PACKED.
std::string DeclareFeatureMaps();

// Declares `NAMEPixel(ivec3(x, y, batch))`, `NAMELanes(quad)` and `QUAD NAME(pixel, lanes)` for the
// map whose words start at u[first]. The macro named `loads` holds MapWords::loads(). Channels
// past the last read as 0.
std::string DeclareReader(std::string_view name, int binding, int first, std::string_view loads);

// Takes the parent's pixels that `plan` reads into the map itself, leaving only true padding.
AnyView AbsorbMargin(const AnyView& input, SlidingPlan& plan);

// An NHWC map whose pixels start on whole quads, from the context's pool.
absl::StatusOr<AnyView> TemporaryMap(const Context& context, DataType type,
                                     const FeatureShape& size);

// Has `write` fill `output`. Shaders store bytes only as whole words, so an 8-bit map that is not
// packed is written through one that is.
absl::Status WriteMap(const AnyView& output,
                      absl::FunctionRef<absl::Status(const AnyView&, const MapWords&)> write);

// Both views are sound and of one context, and they do not overlap unless `may_coincide` and they
// are the same elements. `name` is the input's.
absl::Status ValidateViews(const char* name, const AnyView& input, const AnyView& output,
                           bool may_coincide = false);

}  // namespace weft::gles::internal
