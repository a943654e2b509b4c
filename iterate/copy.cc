module;

#include <concepts>
#include <cstdint>
#include <type_traits>

#include "tensor/status_macros.h"

module weft.iterate.copy;

import weft.iterate.rows.write;

namespace weft {

absl::Status CopyAny(const AnyView& source, const AnyView& destination) {
  WEFT_RETURN_IF_ERROR(source.ValidateInput("source"));
  WEFT_RETURN_IF_ERROR(destination.ValidateOutput("destination"));
  const auto describe = [](const AnyView& view) {
    const Geometry& geometry = view.geometry();
    return rows::Operand{{geometry.shape, geometry.strides, geometry.layout},
                         true,
                         SizeOf(view.type()),
                         view.bytes()};
  };
  rows::Operand operands[] = {describe(destination), describe(source)};

  using Convert = void (*)(const rows::Plane*, int64_t, int64_t);
  const Convert convert = VisitType(destination.type(), [&]<class To>(std::type_identity<To>) {
    return VisitType(source.type(), []<class From>(std::type_identity<From>) -> Convert {
      if constexpr (std::same_as<To, From>) {
        return nullptr;
      } else {
        return ConvertRows<To, From>;
      }
    });
  });
  if (convert == nullptr) return rows::WriteCopy(operands, nullptr);
  const rows::Loop loop = convert;
  return rows::WriteCopy(operands, &loop);
}

}  // namespace weft
