// Turning a lambda into a kernel.
module;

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
import weft.kernel.simd_site;
import weft.kernel.trace_site;

namespace weft::kernel {

struct Width {
  int lane_bytes = 0;  // 0 for the default.
  int registers = 1;
};

template <class X>
inline constexpr bool kIsImage = false;
template <class T>
inline constexpr bool kIsImage<Image<T>> = true;
template <class T>
inline constexpr bool kIsImage<MappedImage<T>> = true;

template <class X>
using SpanOf = decltype(std::span(std::declval<const X&>()));

template <class X>
concept TableLike = KernelNumber<typename SpanOf<X>::value_type>;

// What is known of a signature once its lambda's result is.
template <class Signature, kernel::Width kWidth,
          class =
              typename ResultTraits<decltype(Signature::Call(std::declval<ScalarSite>()))>::Outputs>
struct Compiled;

template <class Signature, kernel::Width kWidth, class... Output>
struct Compiled<Signature, kWidth, std::tuple<Output...>> {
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
    return kWidth.lane_bytes != 0 ? kWidth.lane_bytes : bytes;
  }

  static consteval bool WholePixels() {
    bool whole = ((OutputTraits<Output>::kChannels != 0) || ...);
    for (const ArgumentSpec& argument : Signature::kArguments) whole |= argument.channels != 0;
    return whole;
  }

  static constexpr Code kCode = {
      .arguments = Signature::kArguments,
      .outputs = kOutputs,
      .takes_position = Signature::kTakesPosition,
      .whole_pixels = WholePixels(),
      .simd = CompileRows<KernelRows<Signature>, LaneBytes(), kWidth.registers>(
          std::index_sequence_for<Output...>{}),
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
  if constexpr (requires { argument.maps; }) {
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
template <class Lambda, kernel::Width kWidth, bool kPosition, auto... kAccess>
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
    return BasicKernel<Lambda, kernel::Width{sizeof(T), kRegisters}, kPosition, kAccess...>{};
  }

  // Replaces the SIMD form with another algorithm. The lambda still defines the result.
  constexpr BasicKernel WithCpuRows(const kernel::HandWritten& hand_written) const {
    BasicKernel replaced;
    replaced.hand_written_ = hand_written;
    return replaced;
  }

 private:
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
    using Compiled = kernel::Compiled<Signature, kWidth>;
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
    return BasicKernel<Lambda, kernel::Width{}, true, kRest...>{};
  } else {
    return BasicKernel<Lambda, kernel::Width{}, false, kFirst, kRest...>{};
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
