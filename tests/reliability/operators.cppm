// Image operators with their parameters, for the tests that treat them all alike.
module;

#include <cstdint>
#include <functional>
#include <string>

export module weft.tests.reliability.operators;

export import weft.kernel;

export namespace weft {

// It takes u8 and f32 with any number of channels, and gives the type that it took.
struct NamedOperator {
  std::string name;
  std::function<AnyImage(const AnyImage&)> apply;
};

inline constexpr int kOperatorKinds = 14;

// An operator of one of the kinds. `a` and `b`, from 0 to 7, pick its window or its scale.
NamedOperator MakeOperator(int64_t kind, int a, int b);

}  // namespace weft
