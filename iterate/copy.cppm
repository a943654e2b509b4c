module;

#include <concepts>
#include <cstdint>

export module weft.iterate.copy;

export import weft.tensor.any_view;
import weft.iterate.rows.direct;
import weft.iterate.rows.map;
import weft.iterate.rows.write;
import weft.tensor.convert;

namespace weft {

template <Element To, Element From>
inline void ConvertRows(const rows::Plane* planes, int64_t width, int64_t height) {
  const auto convert = [](From value) { return ConvertElement<To>(value); };
  rows::Map<decltype(convert), To, From>{convert}(planes, width, height);
}

absl::Status CopyAny(const AnyView& source, const AnyView& destination);

}  // namespace weft

export namespace weft {

// Copies each element of `source` to `destination`, whatever their strides and padding.
//
// The shapes must match; if the two state different layouts, by pixel and channel, so this also
// converts between NCHW and NHWC. A value of another type goes through ConvertElement. The two may
// overlap. Large copies use all threads.
template <ReadableAccessor Source, WritableAccessor Destination>
  requires std::same_as<ValueOf<Source>, ValueOf<Destination>> ||
           (Element<ValueOf<Source>> && Element<ValueOf<Destination>>)
inline absl::Status Copy(const Source& source, Destination&& destination) {
  using To = ValueOf<Destination>;
  if constexpr (std::same_as<ValueOf<Source>, To>) {
    if (rows::CopyDirect(source, destination)) return absl::OkStatus();
    rows::Operand operands[] = {rows::Output(destination), rows::Input(source)};
    return rows::WriteCopy(operands, nullptr);
  } else {
    const rows::Loop convert = ConvertRows<To, ValueOf<Source>>;
    if (rows::RunDirect</*kWrites=*/true>(convert, destination, source)) return absl::OkStatus();
    rows::Operand operands[] = {rows::Output(destination), rows::Input(source)};
    return rows::WriteCopy(operands, &convert);
  }
}

// The same where either is an AnyView or an AnyTensor. Quantised values are copied as stored.
template <std::convertible_to<AnyView> Source, std::convertible_to<AnyView> Destination>
  requires(!ReadableAccessor<Destination>) ||
          (!ReadableAccessor<Source> && WritableAccessor<Destination>)
inline absl::Status Copy(const Source& source, Destination&& destination) {
  return CopyAny(source, destination);
}

}  // namespace weft
