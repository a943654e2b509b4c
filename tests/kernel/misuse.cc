// Misuse of a kernel does not compile, and the error says what to do instead.

#include <cstdint>

import weft.kernel;
import weft.tensor;

namespace weft {

using Byte = Value<uint8_t, kernel::Scalar>;
using Word = Value<int16_t, kernel::Scalar>;

// clang-format off
void MisuseValues(Byte byte, Word word) {
  // expected-error@*:* {{Use weft::Select(condition, if_true, if_false)}}
  if (byte > 3) return;
  (void)(byte + word);  // expected-error {{invalid operands}}
  (void)(word * 0.5f);  // expected-error {{invalid operands}}
  (void)Widen<uint8_t>(word);  // expected-error {{no matching function}}
  (void)Widen<uint32_t>(word);  // expected-error {{no matching function}}
  (void)Min(byte, word);  // expected-error {{no matching function}}
}

void MisuseKernels(View<const uint8_t> in, View<float> floats, uint8_t gain) {
  // expected-error@*:* {{cannot capture. Take the value as one more argument}}
  (void)Elementwise([gain](auto v) { return v * gain; });

  // expected-error@*:* {{does not have the output's element type}}
  (void)Run(Elementwise([](auto v) { return v; }), in, floats);
}
// clang-format on

}  // namespace weft
