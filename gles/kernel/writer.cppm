// The text of a shader's main function, as single assignments. An expression that is asked for
// twice is written once, and each goes into the outermost block in which its operands exist.
module;

#include <algorithm>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

export module weft.gles.kernel.writer;

export import weft.tensor.status;

export namespace weft::gles::internal {

// Addresses and loads come first, so that all the loads are under way before anything waits for
// one. Loops have the levels from kBody + 1 on.
inline constexpr int kPrologue = 0;
inline constexpr int kBody = 1;

// An expression, with what is known of where it may stand.
struct Term {
  std::string text;
  int level = kPrologue;
  bool varies = false;  // From one invocation to the next.
};

// Joins terms, strings and numbers into a term.
template <class... Parts>
Term Cat(const Parts&... parts) {
  Term all;
  const auto append = [&]<class Part>(const Part& part) {
    if constexpr (std::is_base_of_v<Term, Part>) {
      all.text += part.text;
      all.level = std::max(all.level, part.level);
      all.varies |= part.varies;
    } else {
      absl::StrAppend(&all.text, part);
    }
  };
  (append(parts), ...);
  return all;
}

// What a word of the shader's uniform holds. The runner fills it in for each dispatch.
struct Word {
  enum Kind : uint8_t {
    // Of the image `index`. For each pair, x is followed by y.
    kOffset,
    kStrideX,
    kStrideY,
    kStrideChannel,
    kStrideBatch,
    kAlignment,  // The offset and the row, plane and batch strides or-ed; -1 if rows have gaps.
    kFirstX,
    kFirstY,
    kCountX,
    kCountY,
    kWidth,
    kHeight,
    // Of the operand `index`, counted through the graph.
    kBits,
    kTableStart,
    kBorderMode,
    kBorderBits,
    kScaleX,
    kScaleY,
    kShiftX,
    kShiftY,
    kDivisorX,
    kDivisorY,
    // Of the dispatch.
    kBeginX,
    kBeginY,
    kEndX,
    kEndY,
    kBlockX,
    kBlockY,
    kPlane,
    kPlanes,
    kTableWords,
    kZero,
  };

  Kind kind;
  int32_t index;

  friend bool operator==(const Word&, const Word&) = default;
};

class Writer {
 public:
  // A name for `expression`, which has this GLSL type.
  Term Let(std::string_view type, const Term& expression) {
    Block& block = blocks_[expression.level];
    const auto [entry, is_new] = block.names.try_emplace(absl::StrCat(type, expression.text));
    if (is_new) {
      entry->second = NewName("t");
      Line(expression.level, absl::StrCat(type, " ", entry->second, " = ", expression.text, ";"));
    }
    return {entry->second, expression.level, expression.varies};
  }

  std::string NewName(std::string_view prefix) { return absl::StrCat(prefix, next_name_++); }

  void Line(int level, std::string_view text) {
    absl::StrAppend(&blocks_[level].text, std::string(size_t{2} * std::max(level, 1), ' '), text,
                    "\n");
  }

  // The level of the innermost block.
  int level() const { return static_cast<int>(blocks_.size()) - 1; }

  void OpenLoop() { blocks_.emplace_back(); }
  void CloseLoop(std::string_view header) {
    const std::string body = blocks_.back().text;
    blocks_.pop_back();
    Line(level(), absl::StrCat(header, " {"));
    blocks_.back().text += body;
    Line(level(), "}");
  }

  // An int from the uniform. `axis` moves from an x kind to its y.
  Term Uniform(Word::Kind kind, int32_t index = 0, int axis = 0) {
    const Word word{static_cast<Word::Kind>(kind + axis), index};
    const auto place = std::ranges::find(words_, word) - words_.begin();
    if (place == std::ssize(words_)) words_.push_back(word);
    return Cat("u[", place / 4, "].", std::string_view("xyzw").substr(place % 4, 1));
  }

  // Adds a function or declaration ahead of main, unless it is there.
  void Declare(std::string_view text) {
    if (declarations_.find(text) == std::string::npos) declarations_ += text;
  }

  const std::vector<Word>& words() const { return words_; }
  const std::string& declarations() const { return declarations_; }
  std::string body() const { return blocks_[kPrologue].text + blocks_[kBody].text; }

 private:
  struct Block {
    std::string text;
    std::map<std::string, std::string> names;
  };

  std::vector<Block> blocks_ = std::vector<Block>(2);
  std::vector<Word> words_;
  std::string declarations_;
  int next_name_ = 0;
};

}  // namespace weft::gles::internal
