// Properties, which RapidCheck tries on random choices and then shrinks to a small failure. It
// reads its seed and number of trials from RC_PARAMS, which the BUILD file sets.
module;

#include <cstdint>
#include <initializer_list>

export module weft.tests.reliability.property;

export import weft.tensor.status;

export namespace weft {

// Whether `property` gave OK in every trial. If not, its error and its choices are printed.
bool ForAll(absl::FunctionRef<absl::Status()> property);

// Within a property, a number from `least` to `most`.
int64_t Draw(int64_t least, int64_t most);

// Within a property, one of these.
template <class T>
T DrawFrom(std::initializer_list<T> choices) {
  return choices.begin()[Draw(0, static_cast<int64_t>(choices.size()) - 1)];
}

// OK if `holds`, and otherwise an error made of `parts`.
absl::Status Expect(bool holds, const auto&... parts) {
  return holds ? absl::OkStatus() : absl::InternalError(absl::StrCat(parts...));
}

}  // namespace weft
