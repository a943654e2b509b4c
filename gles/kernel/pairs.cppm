// Two pixels' arithmetic in the halves of one register, wherever their ranges allow.
//
// It works on code that has already been written for each pixel alone. From the results back, it
// finds twin values that come about in the same way from bytes or 16-bit elements, computes them
// together, and redefines each as a half of that. What nothing needs any more is never written.
module;

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>

export module weft.gles.kernel.pairs;

export import weft.gles.kernel.arithmetic;

export namespace weft::gles::internal {

// Two integers a and b as the uint (a + bias) + 65536 * (b + bias), which may wrap. Sums and
// multiples are right whatever the bias. Other operations first choose one that parts the halves.
struct Pair {
  Term bits;  // Empty for 0.
  kernel::Interval range;
  int64_t bias = 0;
  int operations = 0;  // That it saves, up to a few.
};

class Pairs {
 public:
  Pairs(Writer& writer, const Arithmetic& arithmetic) : writer_(writer), arithmetic_(arithmetic) {}

  // Computes two results together, or else as much as it can of what leads to them.
  void Join(const Number& a, const Number& b);

  // The word that holds `elements`, which fill it.
  Term WordOf(std::span<const Number> elements);

 private:
  using Twins = std::pair<std::string, std::string>;

  // The low (0) or high (1) half of a word.
  struct Half {
    Term word;
    int which;
  };

  struct Lane {
    Pair pair;
    int which;
  };

  const std::optional<Pair>& PairOf(const Number& a, const Number& b, int depth);
  std::optional<Pair> Make(const Number& a, const Number& b, int depth);
  std::optional<Pair> Loaded(const Number& a, const Number& b);
  std::optional<Pair> Apply(kernel::Op op, const Pair& x, const Pair& y, const Number& scalar);
  void Part(const Number& a, const Number& b, int depth);

  Term Let(const Term& expression) { return writer_.Let("uint", expression); }
  Term WithBias(const Pair& pair, int64_t bias);
  Term Joined(const Half& low, const Half& high);
  Half HalfOf(std::span<const Number> elements);

  Writer& writer_;
  const Arithmetic& arithmetic_;
  std::map<Twins, std::optional<Pair>> pairs_;
  std::set<Twins> parted_;
  std::map<std::string, Lane> lanes_;
};

}  // namespace weft::gles::internal
