// Running kernels and pipelines.
module;

#include <array>
#include <concepts>
#include <cstddef>
#include <span>
#include <tuple>
#include <type_traits>
#include <utility>

#include "tensor/status_macros.h"

export module weft.kernel.run;

export import weft.kernel.define;
export import weft.kernel.cpu;
import weft.kernel.recycled;
import weft.kernel.reference;

export namespace weft {

// Several arguments for Run: tensors, then any parameters and tables. It holds references.
template <class... X>
struct Inputs : std::tuple<X&...> {
  template <class... Y>
  inline explicit Inputs(Y&&... arguments) : std::tuple<X&...>(arguments...) {}
};
template <class... Y>
Inputs(Y&&...) -> Inputs<std::remove_reference_t<Y>...>;

// Several output tensors for Run.
template <class... X>
struct Outputs : Inputs<X...> {
  using Inputs<X...>::Inputs;
};
template <class... Y>
Outputs(Y&&...) -> Outputs<std::remove_reference_t<Y>...>;

}  // namespace weft

namespace weft::kernel {

// A back end other than the CPU is found through its tensors: argument-dependent lookup finds an
// `AnyViewOf(tensor)`, and an `Execute(graph, inputs, outputs)` for the view that it returns.
template <class X>
  requires std::convertible_to<X&, AnyView>
inline AnyView AnyViewOf(X& tensor) {
  // A geometry that is at hand is cheaper to copy than to put together again.
  if constexpr (requires {
                  AnyView(tensor.data(), kDataTypeOf<ValueOf<X>>, tensor.view().geometry());
                }) {
    return {tensor.data(), kDataTypeOf<ValueOf<X>>, tensor.view().geometry()};
  } else {
    return tensor;
  }
}

template <class X>
concept AnyTensorLike = requires(X& tensor) { AnyViewOf(tensor); };

template <class X>
concept HasValidRegion =
    requires(X& tensor) { tensor.SetValidRegion(tensor.info().valid_region()); };

template <class X>
inline std::tuple<X&> AsTuple(X& one) {
  return {one};
}
template <class X>
  requires requires(X& several) { []<class... Y>(const Inputs<Y...>&) {}(several); }
inline auto AsTuple(X& several) {
  return []<class... Y>(const std::tuple<Y&...>& references) { return references; }(several);
}

// The tensor as an image of the graph, and anything else as it is.
template <class X, class View>
inline decltype(auto) Enter(Graph& graph, X& argument, const View*& view) {
  if constexpr (AnyTensorLike<X>) {
    Rect valid;
    const Rect* only = nullptr;
    if constexpr (HasValidRegion<std::remove_const_t<X>>) {
      const auto& [anchor, shape] = argument.info().valid_region();
      if (!shape.Matches(argument.info().shape())) [[unlikely]] {
        const LayoutAxes axes = AxesOf(argument.info().layout());
        only = &(valid = {anchor[axes.x], anchor[axes.y], shape[axes.x], shape[axes.y]});
      }
    }
    const AnyImage image(&graph, graph.AddInput(view->type(), view->geometry(), only));
    ++view;
    if constexpr (requires { typename X::value_type; }) {
      return image.As<typename X::value_type>();
    } else {
      return AnyImage(image);
    }
  } else {
    return argument;
  }
}

template <class Result, class X, class View>
inline void Leave(Graph& graph, const Result& image, X&, const View& view) {
  static_assert(std::derived_from<Result, AnyImage>,
                "Run takes a kernel, or a function of images that returns what kernels give it.");
  if constexpr (requires {
                  typename Result::value_type;
                  typename X::value_type;
                }) {
    static_assert(std::same_as<typename Result::value_type, typename X::value_type>,
                  "The kernel's result does not have the output's element type. "
                  "Convert it with weft::Saturate or weft::Cast.");
  }
  graph.AddOutput(image.id(), view.type(), view.geometry());
}

template <class X>
inline absl::Status MarkValid(const Graph& graph, ImageId id, X& output) {
  if constexpr (HasValidRegion<X>) {
    const auto [x, y] = graph.ValidPart(id);
    const ImageNode& image = graph.images()[id];
    const Shape& shape = output.info().shape();
    const bool whole = x.size() == image.size.width && y.size() == image.size.height;
    if (shape.empty() || (whole && output.info().valid_region().shape.Matches(shape)))
      return absl::OkStatus();
    const Rect rect = x.empty() || y.empty() ? Rect{} : Rect{x.first, y.first, x.size(), y.size()};
    return output.SetValidRegion(rect.In(shape, output.info().layout()));
  } else {
    return absl::OkStatus();
  }
}

template <class View>
absl::Status Validate(std::span<const View> views, bool are_outputs) {
  for (size_t index = 0; index < views.size(); ++index) {
    const auto check = are_outputs ? &View::ValidateOutput : &View::ValidateInput;
    // The name is worth making only for a message.
    if ((views[index].*check)("").ok()) continue;
    return (views[index].*
            check)(ArgumentName(are_outputs ? "output" : "input", index, views.size()));
  }
  return absl::OkStatus();
}

template <class Function, class Action, class... In, class... Out, size_t... kIn, size_t... kOut>
absl::Status WithGraphOf(const Function& function, std::tuple<In&...> in, std::tuple<Out&...> out,
                         const Border& border, Action action, std::index_sequence<kIn...>,
                         std::index_sequence<kOut...>) {
  using View = std::remove_cvref_t<decltype(AnyViewOf(std::get<0>(out)))>;
  static_assert(
      (std::same_as<View, std::remove_cvref_t<decltype(AnyViewOf(std::get<kIn>(in)))>> && ...) &&
          (std::same_as<View, std::remove_cvref_t<decltype(AnyViewOf(std::get<kOut>(out)))>> &&
           ...),
      "Run takes tensors that are all on the host or all on the GPU. Copy them explicitly.");
  const std::array<View, sizeof...(kIn)> inputs = {AnyViewOf(std::get<kIn>(in))...};
  const std::array<View, sizeof...(kOut)> outputs = {AnyViewOf(std::get<kOut>(out))...};
  WEFT_RETURN_IF_ERROR(Validate<View>(inputs, false));
  WEFT_RETURN_IF_ERROR(Validate<View>(outputs, true));

  const Recycled<Graph> graph;
  graph->Reset(border, outputs[0].geometry().feature_shape(), !std::same_as<View, AnyView>);
  [[maybe_unused]] const View* next = inputs.data();
  const auto call = [&](auto&... arguments) {
    if constexpr (requires { Function::kIsKernel; } && sizeof...(kIn) == 0) {
      return function(Canvas{&*graph, graph->output_size()}, arguments...);
    } else {
      return function(arguments...);
    }
  };
  // Braces evaluate in order.
  auto arguments = std::apply(
      [&](In&... each) {
        return std::tuple<decltype(Enter(*graph, each, next))...>{Enter(*graph, each, next)...};
      },
      in);
  WEFT_RETURN_IF_ERROR(graph->status());
  const auto result = std::apply(call, arguments);

  if constexpr (requires { std::tuple_size<std::remove_const_t<decltype(result)>>::value; }) {
    static_assert(std::tuple_size_v<decltype(result)> == sizeof...(Out),
                  "Run needs one output tensor for each result: use weft::Outputs(a, b).");
    (Leave(*graph, std::get<kOut>(result), std::get<kOut>(out), outputs[kOut]), ...);
  } else {
    static_assert(sizeof...(Out) == 1, "There is one result, so Run takes one output tensor.");
    Leave(*graph, result, std::get<0>(out), outputs[0]);
  }
  WEFT_RETURN_IF_ERROR(graph->status());
  return action(*graph, std::span<const View>(inputs), std::span<const View>(outputs));
}

}  // namespace weft::kernel

export namespace weft::kernel {

// Checks the arguments of a run, builds its graph, and returns `action(graph, inputs, outputs)`.
template <class Function, class In, class Out, class Action>
inline absl::Status WithGraph(const Function& function, In& in, Out& out, const Border& border,
                              Action action) {
  return [&]<class... I, class... O>(std::tuple<I&...> inputs, std::tuple<O&...> outputs) {
    static_assert(
        ((AnyTensorLike<I> || KernelArgument<std::remove_const_t<I>>) && ...) &&
            (AnyTensorLike<O> && ...) && sizeof...(O) > 0,
        "Run takes tensors or views that have memory behind them, on the host or the GPU.");
    constexpr size_t kTensors = (size_t{AnyTensorLike<I>} + ... + 0);
    return WithGraphOf(function, inputs, outputs, border, action,
                       std::make_index_sequence<kTensors>{}, std::index_sequence_for<O...>{});
  }(AsTuple(in), AsTuple(out));
}

// WithGraph for an action that writes the outputs, whose valid regions it then sets.
template <class Function, class In, class Out, class Action>
inline absl::Status RunWith(const Function& function, In& in, Out& out, const Border& border,
                            Action execute) {
  return WithGraph(function, in, out, border, [&](const Graph& graph, auto inputs, auto outputs) {
    absl::Status status = execute(graph, inputs, outputs);
    const ImageId* id = graph.outputs().data();
    const auto mark = [&](auto& output) {
      if (status.ok()) status = MarkValid(graph, *id++, output);
    };
    std::apply([&](auto&... each) { (mark(each), ...); }, AsTuple(out));
    return status;
  });
}

}  // namespace weft::kernel

export namespace weft {

// Runs `function` where its tensors are: as SIMD on all cores, or as compute shaders.
//
// `function` is a kernel, an image operator, or a pipeline: any callable that takes an Image for
// each input tensor, applies kernels, and returns an image or a tuple of them. `in` is a tensor or
// Inputs, and `out` a tensor or Outputs. A tensor may have any layout and strides, and up to four
// axes.
//
// Outputs must not overlap inputs, unless they are the same elements and the work is pointwise. A
// refused call writes nothing. An owning output's valid region becomes the part that was written
// from valid pixels alone.
template <class Function, class In, class Out>
absl::Status Run(const Function& function, In&& in, Out&& out,
                 const Border& border = Border::Replicate()) {
  return kernel::RunWith(function, in, out, border,
                         [](const kernel::Graph& graph, auto inputs, auto outputs) {
                           return Execute(graph, inputs, outputs);
                         });
}

// The type and size of the one image that `function` makes of a tensor. Nothing is run.
template <class Function, class In>
absl::StatusOr<ImageInfo> ResultOf(const Function& function, const In& in) {
  using kernel::AnyViewOf;
  const auto view = AnyViewOf(in);
  WEFT_RETURN_IF_ERROR(view.ValidateInput("the input"));
  const kernel::Recycled<kernel::Graph> graph;
  graph->Reset({}, view.geometry().feature_shape(), !std::same_as<decltype(view), const AnyView>);
  const auto* next = &view;
  const AnyImage result = function(kernel::Enter(*graph, in, next));
  WEFT_RETURN_IF_ERROR(graph->status());
  return ImageInfo{result.type(), result.size()};
}

// Run on host tensors, in the scalar form and one whole stage at a time. It defines the result.
template <class Function, class In, class Out>
absl::Status RunReference(const Function& function, In&& in, Out&& out,
                          const Border& border = Border::Replicate()) {
  return kernel::RunWith(function, in, out, border, kernel::ExecuteReference);
}

}  // namespace weft
