// Misuse of the access layer is an error at the call, which names the concept that was not met.

#include <cstdint>

import weft.iterate;
import weft.tensor;

namespace weft {

struct NoShape {
  using value_type = int;
  int operator[](const Coordinates&) const;
};

struct ByValue {
  using value_type = Float16;
  Shape shape() const;
  Float16 operator[](const Coordinates&) const;
};

Tensor<float> MakeTensor();

// clang-format off
void Misuse(View<const float> read_only, View<float> floats, View<uint8_t> bytes,
            StridedView<float> strided, const Tensor<float>& constant, Tensor<float>& tensor) {
  // expected-note@*:* 1+ {{does not satisfy 'WritableAccessor'}}
  (void)Fill(read_only, 0);  // expected-error {{no matching function}}
  (void)Fill(constant, 0);  // expected-error {{no matching function}}
  (void)Fill(ByValue{}, Float16(0));  // expected-error {{no matching function}}
  (void)Copy(floats, read_only);  // expected-error {{no matching function}}
  (void)Copy(AnyView(floats), read_only);  // expected-error {{no matching function}}
  read_only(0, 0) = 1;  // expected-error {{cannot assign}}
  FeatureReader(floats).at(0, 0, 0) = 1;  // expected-error {{not assignable}}

  // expected-note@*:* 1+ {{does not satisfy 'ReadableAccessor'}}
  Reduce(NoShape{}, Sum{});  // expected-error {{no matching function}}

  // The wrong element type, or the wrong number of arguments for the function.
  Equal(floats, bytes);  // expected-error {{no matching function}}
  (void)Transform(floats, [](float a) { return a; }, floats, floats);  // expected-error {{no matching function}}
  (void)View<uint8_t>(floats);  // expected-error {{no matching conversion}}

  // A promise that the source does not make.
  (void)View<float>(read_only);  // expected-error {{no matching conversion}}
  (void)View<float>(strided);  // expected-error {{no matching conversion}}
  strided.Row(0);  // expected-error {{no matching member function}}

  // A view that would outlive its tensor, and a hidden copy of one.
  // expected-note@*:* 1+ {{does not satisfy 'Viewable'}}
  (void)Flip(MakeTensor(), 0);  // expected-error {{no matching function}}
  MakeTensor().view();  // expected-error {{deleted}}
  (void)Tensor<float>(tensor);  // expected-error {{deleted}}

  // Too many axes, and one kind of tuple for another.
  (void)Shape(1, 2, 3, 4, 5, 6, 7);  // expected-error {{no matching constructor}}
  floats[floats.strides()];  // expected-error {{no viable overloaded operator[]}}

  Fill(floats, 0);  // expected-error {{ignoring return value}}
}
// clang-format on

}  // namespace weft
