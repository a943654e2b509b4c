module;

#include <array>
#include <concepts>
#include <cstdint>
#include <tuple>
#include <type_traits>

#include "kernel/inline.h"

export module weft.kernel.fold;

export import weft.kernel.value;
import weft.kernel.trace;

namespace weft {

template <class Bundle>
concept Several = requires { std::tuple_size<Bundle>::value; };

// `bundle` with each plain number made a value.
template <class Bundle>
WEFT_INLINE auto AsValues(const Bundle& bundle) {
  if constexpr (!Several<Bundle>) {
    return kernel::Common<Bundle>(bundle);
  } else if constexpr (requires { typename Bundle::value_type; }) {
    return std::apply([](const auto&... x) { return std::array{AsValues(x)...}; }, bundle);
  } else {
    return std::apply([](const auto&... x) { return std::tuple{AsValues(x)...}; }, bundle);
  }
}

template <class State, class Bundle>
WEFT_INLINE State Rebuild(const Bundle& bundle) {
  if constexpr (Several<Bundle>) {
    return std::apply([](const auto&... x) { return State{x...}; }, bundle);
  } else {
    return bundle;
  }
}

template <class State, class Visitor>
void ForEachValue(State& state, Visitor visit) {
  if constexpr (Several<State>) {
    std::apply([&](auto&... x) { (visit(x), ...); }, state);
  } else {
    visit(state);
  }
}

template <class State, class Body>
State TraceFold(kernel::NodeId count, State state, const Body& body) {
  using kernel::Traced;
  const Value<int32_t, Traced> index(Traced{}, kernel::BeginLoop(count));
  ForEachValue(state, [](auto& value) { value = {Traced{}, kernel::Carry(value.rep())}; });
  state = body(index, state);

  std::array<kernel::NodeId, sizeof(State) / sizeof(kernel::NodeId)> nodes;
  auto node = nodes.begin();
  ForEachValue(state, [&](auto& value) { *node++ = value.rep(); });
  kernel::EndLoop(nodes);
  node = nodes.begin();
  ForEachValue(state, [&](auto& value) { value = {Traced{}, *node++}; });
  return state;
}

}  // namespace weft

export namespace weft {

// A loop whose bound is known only at run time: `state = body(i, state)` for i in [0, count).
//
//   Fold(weights.size(), 0.0f, [&](auto i, auto sum) { return MulAdd(in(i, 0), weights[i], sum); })
//
// `count` is the same for a whole row: it comes from parameters or outer loops, never from pixels.
// The state is a value, or a std::tuple or std::array of them; the body must change nothing else.
template <class F, class Initial, class Body>
WEFT_INLINE auto Fold(const Value<int32_t, F>& count, const Initial& initial, const Body& body) {
  static_assert(std::same_as<F, kernel::Scalar> || std::same_as<F, kernel::Traced>,
                "The count of a Fold cannot depend on pixels, on x or on the channel.");
  // The state may start as a constant, and comes to vary in the first iteration or the second.
  using First = decltype(body(count, AsValues(initial)));
  using State = decltype(body(count, std::declval<First>()));
  State state = Rebuild<State>(AsValues(initial));
  if constexpr (std::same_as<F, kernel::Traced>) {
    return TraceFold(count.rep(), state, body);
  } else {
    for (int32_t index = 0; index < count.rep(); ++index) {
      [[clang::always_inline]] state = body(Value<int32_t, F>(index), state);
    }
    return state;
  }
}

}  // namespace weft
