// Turning a lambda into a kernel.
module;

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <tuple>
#include <type_traits>
#include <utility>

export module weft.kernel.define;

export import weft.kernel.image;
import weft.kernel.kernel_rows;
import weft.kernel.trace_site;

namespace weft::kernel {

template <class X>
inline constexpr bool kIsMapped = false;
template <class T>
inline constexpr bool kIsMapped<MappedImage<T>> = true;

template <class X>
inline constexpr bool kIsImage = kIsMapped<X>;
template <class T>
inline constexpr bool kIsImage<Image<T>> = true;

template <class X>
using SpanOf = decltype(std::span(std::declval<const X&>()));

template <class X>
concept TableLike = KernelNumber<typename SpanOf<X>::value_type>;

// What is known of a signature once its lambda's result is.
template <class Signature, kernel::Tuning kTuning, bool kMapped,
          class =
              typename ResultTraits<decltype(Signature::Call(std::declval<ScalarSite>()))>::Outputs>
struct Compiled;

template <class Signature, kernel::Tuning kTuning, bool kMapped, class... Output>
struct Compiled<Signature, kTuning, kMapped, std::tuple<Output...>> {
  static_assert(sizeof...(Output) >= 1 && sizeof...(Output) <= kMaxOutputs,
                "A kernel has 1 to 8 outputs.");

  static constexpr std::array<OutputSpec, sizeof...(Output)> kOutputs = {OutputSpec{
      kDataTypeOf<typename OutputTraits<Output>::Type>, OutputTraits<Output>::kChannels}...};

  // One register of the narrowest image. A table suggests a Fold, whose sums need several registers
  // to hide their latency.
  static consteval int LaneBytes() {
    int bytes = 4;
    const auto narrow = [&](int size) { bytes = size < bytes ? size : bytes; };
    for (const OutputSpec& output : kOutputs) narrow(SizeOf(output.type));
    for (const ArgumentSpec& argument : Signature::kArguments) {
      if (argument.kind == ArgumentKind::kTaps) narrow(SizeOf(argument.type));
      if (argument.kind == ArgumentKind::kTable) narrow(1);
    }
    return kTuning.lane_bytes != 0 ? kTuning.lane_bytes : bytes;
  }

  static consteval bool WholePixels() {
    bool whole = ((OutputTraits<Output>::kChannels != 0) || ...);
    for (const ArgumentSpec& argument : Signature::kArguments) whole |= argument.channels != 0;
    return whole;
  }

  // Rows share most where a window is tall and narrow enough for its taps to stay in registers.
  static consteval int BlockRows() {
    if (kTuning.block_rows != 0) return kTuning.block_rows;
    int kept = 0;
    for (const ArgumentSpec& argument : Signature::kArguments) {
      kept +=
          2 * argument.radius[1] * (2 * argument.radius[0] + 1) * std::max(argument.channels, 1);
    }
    return !kMapped && kept > 0 && kept <= 6 && kOutputs.size() <= 2 ? 4 : 1;
  }

  template <int kStride>
  static constexpr SimdForms kSimd = CompileRows<
      KernelRows<Signature, kStride == 1 ? BlockRows() : 1, kTuning.lanes_span_rows, kStride>,
      LaneBytes(), kTuning.registers>(std::index_sequence_for<Output...>{});

  static consteval const SimdForms* PairedSimd() {
    if constexpr (kTuning.reads_pairs) return &kSimd<2>;
    return nullptr;
  }

  static constexpr Code kCode = {.arguments = Signature::kArguments,
                                 .outputs = kOutputs,
                                 .takes_position = Signature::kTakesPosition,
                                 .whole_pixels = WholePixels(),
                                 .unrolled = kTuning.unrolled,
                                 .simd = kSimd<1>,
                                 .paired_simd = PairedSimd(),
                                 .scalar = RunScalar<Signature>,
                                 .analysis = AnalysisOf<Signature>};

  static inline auto Images(Graph* graph, ImageId next) {
    // Braces evaluate in order.
    std::tuple images{AnyImage(graph, next++).As<typename OutputTraits<Output>::Type>()...};
    if constexpr (sizeof...(Output) == 1) {
      return std::get<0>(images);
    } else {
      return images;
    }
  }
};

template <class X>
inline Operand OperandOf(Graph& graph, const X& argument) {
  if constexpr (kIsMapped<X>) {
    return {argument.image.id(), argument.image.border(), argument.maps};
  } else if constexpr (kIsImage<X>) {
    const FeatureShape size = argument.size();
    return {argument.id(), argument.border(), {AxisMap{size.width}, AxisMap{size.height}}};
  } else if constexpr (TableLike<X>) {
    const std::span table(argument);
    return graph.AddTable(table.data(), table.size(), sizeof(table[0]));
  } else {
    return {.bits_or_size = ToBits(static_cast<typename OperandTraits<X>::Type>(argument))};
  }
}

}  // namespace weft::kernel

export namespace weft {

// What a kernel can be applied to: an image; a number, which becomes a run-time parameter of its
// own type (a double becomes a float); or an array, span or vector of numbers, which becomes a
// table.
template <class X>
concept KernelArgument =
    kernel::kIsImage<X> || KernelNumber<X> || std::same_as<X, double> || kernel::TableLike<X>;

// What Kernel, Elementwise and Stencil return.
template <class Lambda, kernel::Tuning kTuning, bool kPosition, auto... kAccess>
class BasicKernel {
  static_assert(std::is_empty_v<Lambda>,
                "A kernel's lambda cannot capture. Take the value as one more argument: it then "
                "becomes a run-time parameter, and changing it compiles no new shader.");

 public:
  static constexpr bool kIsKernel = true;

  // Adds this kernel to the pipeline that the images belong to. Returns the image that it computes,
  // or a std::tuple of them. Images come before parameters and tables, which are copied.
  template <class T, KernelArgument... Rest>
  inline auto operator()(const Image<T>& first, const Rest&... rest) const {
    return Apply(*first.graph(), nullptr, first, rest...);
  }
  template <class T, KernelArgument... Rest>
  inline auto operator()(const MappedImage<T>& first, const Rest&... rest) const {
    return Apply(*first.image.graph(), nullptr, first, rest...);
  }

  // A kernel that reads only Samples, or no image, takes its size from a canvas. Without one it has
  // the size of Run's output.
  template <KernelArgument... Arguments>
  inline auto operator()(const Canvas& canvas, const Arguments&... arguments) const {
    return Apply(*canvas.graph, &canvas.size, arguments...);
  }

  // Tuning: computes as many elements at once as `kRegisters` registers hold of T. By default T is
  // the narrowest type of its images. Fewer lanes help a kernel whose values spill out of
  // registers, and more help a short Fold.
  template <KernelElement T, int kRegisters = 1>
    requires(kRegisters == 1 || kRegisters == 2)
  constexpr auto WithLanesOf() const {
    return Retuned<[](kernel::Tuning& tuning) {
      tuning.lane_bytes = sizeof(T);
      tuning.registers = kRegisters;
    }>();
  }

  // Tuning: computes `kRows` rows one after another in each step along x, so that they share their
  // loads and whatever they compute from a single row of taps. By default it is 4 for a radius of
  // 1, or of up to 3 along y alone, and otherwise 1, as it is for mapped images.
  template <int kRows>
    requires(kRows >= 1 && kRows <= 8)
  constexpr auto WithRows() const {
    return Retuned<[](kernel::Tuning& tuning) { tuning.block_rows = kRows; }>();
  }

  // Tuning: the same with the rows side by side in one value. That suits a long sum of products,
  // which should then go down one column of taps after another.
  template <int kRows>
    requires((kRows == 2 || kRows == 4 || kRows == 8) && !kPosition &&
             (std::same_as<const decltype(kAccess), const Taps> && ...))
  constexpr auto WithRowsInLanes() const {
    return Retuned<[](kernel::Tuning& tuning) {
      tuning.block_rows = kRows;
      tuning.lanes_span_rows = true;
    }>();
  }

  // Tuning: adds a form for one-channel images that are Strided by 2 along x, which loads their
  // columns in pairs and parts them in registers.
  constexpr auto WithColumnPairs() const
    requires((kAccess.channels == 0) && ...)
  {
    return Retuned<[](kernel::Tuning& tuning) { tuning.reads_pairs = true; }>();
  }

  // Tuning: a shader has this kernel's s32 parameters and its tables' sizes compiled in, and the
  // Folds over its window unrolled, while that window is small. Other values then compile another
  // shader.
  constexpr auto Unrolled() const {
    return Retuned<[](kernel::Tuning& tuning) { tuning.unrolled = true; }>();
  }

  // Replaces the SIMD form with another algorithm. The lambda still defines the result.
  constexpr BasicKernel WithCpuRows(const kernel::HandWritten& hand_written) const {
    BasicKernel replaced;
    replaced.hand_written_ = hand_written;
    return replaced;
  }

 private:
  template <auto kChange>
  static constexpr auto Retuned() {
    constexpr kernel::Tuning kChanged = [] {
      kernel::Tuning tuning = kTuning;
      kChange(tuning);
      return tuning;
    }();
    return BasicKernel<Lambda, kChanged, kPosition, kAccess...>{};
  }

  template <size_t kSlot, class X>
  static consteval auto Describe() {
    if constexpr (kernel::kIsImage<X>) {
      static_assert(sizeof...(kAccess) > 0, "This kernel takes no image.");
      constexpr auto kHow = std::get<(kSlot < sizeof...(kAccess) ? kSlot : sizeof...(kAccess) - 1)>(
          std::tuple{kAccess...});
      return kernel::ImageArgument<typename X::value_type, kHow>{};
    } else if constexpr (kernel::TableLike<X>) {
      using Span = kernel::SpanOf<X>;
      return kernel::TableArgument<typename Span::value_type, Span::extent>{};
    } else {
      return kernel::ParameterArgument<typename kernel::OperandTraits<X>::Type>{};
    }
  }

  template <class... X, size_t... kSlot>
  static auto SignatureOf(std::index_sequence<kSlot...>)
      -> kernel::Signature<Lambda, kPosition, decltype(Describe<kSlot, X>())...>;

  template <class... X>
  inline auto Apply(kernel::Graph& graph, const FeatureShape* size, const X&... arguments) const {
    using Signature = decltype(SignatureOf<X...>(std::index_sequence_for<X...>{}));
    using Compiled = kernel::Compiled<Signature, kTuning, (kernel::kIsMapped<X> || ...)>;
    const std::array<kernel::Operand, sizeof...(X)> operands = {
        kernel::OperandOf(graph, arguments)...};
    return Compiled::Images(&graph, graph.AddStage(Compiled::kCode, operands, size, hand_written_));
  }

  kernel::HandWritten hand_written_;
};

// A kernel that reads each of its images in the way given for it: a Point, Taps or Samples. The
// last way serves any further images. A Position may come first.
//
//   constexpr auto kLuma = Kernel<Point{.channels = 3}>([](auto rgb) { ... rgb[0] ... });
//
// The lambda takes `auto` arguments and captures nothing. It is compiled for the types that it is
// applied to.
template <auto kFirst, auto... kRest, class Lambda>
constexpr auto Kernel(Lambda) {
  if constexpr (std::same_as<const decltype(kFirst), const Position>) {
    return BasicKernel<Lambda, kernel::Tuning{}, true, kRest...>{};
  } else {
    return BasicKernel<Lambda, kernel::Tuning{}, false, kFirst, kRest...>{};
  }
}

// A kernel whose lambda gets one element of each image.
template <class Lambda>
constexpr auto Elementwise(Lambda lambda) {
  return Kernel<Point{}>(lambda);
}

// A kernel whose lambda gets each image as `in`, and reads `in(dx, dy)` within this radius.
template <int kRadiusX, int kRadiusY = kRadiusX, class Lambda>
constexpr auto Stencil(Lambda lambda) {
  return Kernel<Taps{kRadiusX, kRadiusY}>(lambda);
}

// The element type of a lambda's argument or of a value: `Saturate<TypeOf<decltype(in)>>(sum)`.
template <class X>
using TypeOf = typename std::remove_cvref_t<X>::Type;

}  // namespace weft
