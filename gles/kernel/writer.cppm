// A path through a shader's main function, as single assignments. An expression that is asked for
// twice is written once, in the outermost block in which its operands exist, and one that no store
// needs is not written at all.
module;

#include <algorithm>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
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
    kMisalignment,  // See Placement::Misalignment.
    kLastByte,      // Of its buffer.
    kFirstX,
    kFirstY,
    kLastX,
    kLastY,
    kWidth,
    kHeight,
    // Of the operand `index`, counted through the graph.
    kBits,
    kEntry,  // The table's entry `detail`, as ToBits.
    kTableStart,
    kBorderMode,
    kBorderBits,
    kScaleX,
    kScaleY,
    kShiftX,
    kShiftY,
    kFactorX,  // Of the map's Divisor.
    kFactorY,
    kFactorShiftX,
    kFactorShiftY,
    // Of the dispatch.
    kGrid,  // Word `index` of its Grid.
    kPlanes,
    kTableWords,
    kZero,
  };

  Kind kind;
  int32_t index;
  int32_t detail;

  friend bool operator==(const Word&, const Word&) = default;
};

// What the paths of one shader share, ahead of main.
struct Preamble {
  std::vector<Word> words;
  std::string declarations;
  bool indexes_tables = false;  // With anything but a constant.
  bool shares_tables = false;
};

// A finished path.
struct Path {
  std::string text;
  int64_t cost = 0;       // About how many instructions it has.
  int64_t work = 0;       // And how many it runs, taking a loop to make a few trips.
  int64_t registers = 0;  // The most values that are live at once, in the order of the text.
};

class Writer {
 public:
  explicit Writer(Preamble preamble = {}) : preamble_(std::move(preamble)) {}

  // A name for `expression`, which has this GLSL type and takes `cost` instructions.
  Term Let(std::string_view type, const Term& expression, int cost = 1);

  // A name for statements that are defined later. They may declare any variables that are called
  // by it, an underscore and something more.
  std::string Reserve(int level);

  // Gives a name its statements, in place of any that it had.
  void Define(const std::string& name, std::string text, int64_t cost);

  // A loop is a name, whose definition has kLoopBody where the statements within it go.
  static constexpr std::string_view kLoopBody = "@";
  std::string OpenLoop();
  void CloseLoop() { open_.pop_back(); }

  // The level of the innermost block, and a number that only the open block at `level` has.
  int level() const { return static_cast<int>(open_.size()) - 1; }
  int BlockAt(int level) const { return open_[level].id; }

  // Has the path compute a name, after those that were needed before it.
  void Need(const std::string& name) { needed_ += name + " "; }

  // An int from the uniform. `axis` moves from an x kind to its y.
  Term Uniform(Word::Kind kind, int32_t index = 0, int axis = 0, int32_t detail = 0);

  // Adds a function or declaration ahead of main, unless it is there.
  void Declare(std::string_view text);

  Preamble& preamble() { return preamble_; }

  Path Finish() const;

 private:
  struct Statement {
    int block;  // A negative number for the prologue and the body, and otherwise its loop.
    std::string text = {};
    int64_t cost = 0;
    bool varies = true;
  };

  struct Block {
    int id;
    std::map<std::string, std::string> names = {};
  };

  Preamble preamble_;
  std::vector<Statement> statements_;  // Statement n is named tn.
  std::vector<Block> open_ = {{-2}, {-1}};
  std::string needed_;
};

}  // namespace weft::gles::internal
