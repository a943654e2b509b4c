// A weft type defines `ToString`, and this module derives the other ways of printing it: `<<`,
// absl::StrCat, "%v" and GoogleTest's failure messages.
module;

#include <concepts>
#include <iosfwd>
#include <string>

export module weft.tensor.text;

export namespace weft {

// Has a `ToString` that argument-dependent lookup finds.
template <class T>
concept Printable = requires(const T& value) {
  { ToString(value) } -> std::same_as<std::string>;
};

// Writes `ToString(value)`.
template <class Traits, Printable T>
std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& out,
                                             const T& value) {
  return out << ToString(value);
}

// The hook by which Abseil and GoogleTest print a value.
template <class Sink, Printable T>
void AbslStringify(Sink& sink, const T& value) {
  sink.Append(ToString(value));
}

}  // namespace weft
