// Element-wise algorithms over any accessors of plain values.
//
// Large outputs in memory are written by all threads, so functions and inputs must be safe to use
// from several at once, in any order. Inputs may overlap the output: the result is as if they did
// not. An input that states another layout than the output is matched by pixel and channel.
module;

#include <concepts>
#include <type_traits>

export module weft.iterate.transform;

export import weft.tensor.concepts;
import weft.iterate.rows.direct;
import weft.iterate.rows.map;
import weft.iterate.rows.write;

export namespace weft {

// Sets each element of `destination` to `function(inputs[at]...)`, converted as by assignment. An
// input's axes of extent 1 are repeated to match the destination. It takes up to 15 inputs.
template <WritableAccessor Destination, class Function, ReadableAccessor... Inputs>
  requires std::is_invocable_r_v<ValueOf<Destination>, const Function&, ValueOf<Inputs>...> &&
           (sizeof...(Inputs) < rows::kMaxOperands)
inline absl::Status Transform(Destination&& destination, const Function& function,
                              const Inputs&... inputs) {
  const rows::Map<Function, ValueOf<Destination>, ValueOf<Inputs>...> map{function};
  if (rows::RunDirect</*kWrites=*/true>(map, destination, inputs...)) return absl::OkStatus();
  rows::Operand operands[] = {rows::Output(destination), rows::Input(inputs)...};
  return rows::Write(operands, map);
}

// Sets each element of `destination` to `value`. Padding is left alone.
template <WritableAccessor Destination>
inline absl::Status Fill(Destination&& destination, ValueOf<Destination> value) {
  return Transform(destination, [value] { return value; });
}

}  // namespace weft
