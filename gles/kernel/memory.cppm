// Loads and stores in GLSL.
//
// A lone pixel moves an element at a time, at any strides. A block moves its rows, which have no
// gaps, as whole words: up to 16 bytes at once where they are aligned, and with shifts where they
// are not. That choice is made at run time, so that one shader serves every size and pitch. Stores
// that are not aligned are slow on a wide GPU, which has a second shader to relay them.
//
// A block that reaches past the interior loads values that it does not use. Addresses are held
// within their buffer, so that costs no test.
module;

#include <array>
#include <cstdint>
#include <map>
#include <span>
#include <string>

export module weft.gles.kernel.memory;

export import weft.gles.kernel.arithmetic;
export import weft.gles.kernel.places;

export namespace weft::gles::internal {

// An image that a shader reads or writes.
struct Stored {
  kernel::ImageId image;
  DataType type;
  int channels;  // That one invocation sees.
  int binding;
  bool written;

  constexpr int PixelBytes() const { return SizeOf(type) * channels; }
};

// The words from one row of a group's relay to the next. The first four are spare.
constexpr int RelayPitch(const Stored& image, std::array<int, 2> block, std::array<int, 2> group) {
  return 4 + group[0] * block[0] * image.PixelBytes() / 4;
}

// The shared memory in which a group relays its blocks of one image. Four more words end it.
constexpr int RelayBytes(const Stored& image, std::array<int, 2> block, std::array<int, 2> group) {
  return 4 * (group[1] * block[1] * RelayPitch(image, block, group) + 4);
}

// One path's accesses to its images.
class Memory {
 public:
  // Each buffer can be declared `aliases` times: as words, then as uvec4s, then as uvec2s.
  // `unaligned` favours rows that are not aligned, at some cost in registers to those that are.
  Memory(Writer& writer, Arithmetic& arithmetic, int aliases, bool unaligned)
      : writer_(writer), arithmetic_(arithmetic), aliases_(aliases), unaligned_(unaligned) {}

  // For a lone pixel.
  Number LoadElement(const Stored& image, const Point& at, int channel);
  void StorePixel(const Stored& image, const Point& at, std::span<const Number> channels);

  // An element of a row that is loaded in whole words.
  Number LoadInBlock(const Stored& image, const Point& at, int channel);

  // Writes those of a block's `words`, which are in row order, that are within the interior.
  void StoreBlock(const Stored& image, const Point& corner, std::span<const Term> words);

  // Puts the words in shared memory instead, and returns the statement with which the whole group,
  // after a barrier, stores them.
  std::string RelayBlock(const Stored& image, const Point& corner, std::span<const Term> words,
                         std::array<int, 2> group);

  // Writes the loads of blocks, and puts every store last, since an output may be an input.
  void Finish();

 private:
  // The words that are read around one column, in any number of rows.
  struct Window {
    struct Row {
      int index;
      // By their distance from the column: whether more than the first element is wanted.
      std::map<int64_t, bool> words = {};
    };

    Stored image;
    int granule;  // The column's byte offset is a multiple of this.
    std::string name;
    std::map<std::string, Row> rows = {};  // By the column's address.

    std::string Variable(const Row& row, int64_t word) const;
  };

  // The name of the buffer as an array of this many bytes.
  std::string Array(const Stored& image, int bytes);
  // The name of the function that sets some bits of a word.
  std::string Merge(const Stored& image);
  // The most bytes that can be moved at once, at multiples of `granule`.
  int Widest(int64_t granule) const;
  Term Fetch(const Stored& image, const Term& address, int bytes, int64_t further = 0);
  Term Origin(const Stored& image);
  Term RowAddress(const Stored& image, const Place& row);
  Term ElementAddress(const Stored& image, const Point& at, int channel);
  Term IsAligned(const Stored& image, int bytes);
  std::string AlignedLoads(const Window& window, int64_t& cost);
  std::string ShiftedLoads(const Window& window, int64_t& cost);
  std::string QuadsAround(const Stored& image, const Term& address, int64_t words);
  void AddStore(std::string text, int64_t cost);

  Writer& writer_;
  Arithmetic& arithmetic_;
  int aliases_;
  bool unaligned_;
  std::map<std::string, Window> windows_;
  std::string stores_;
};

}  // namespace weft::gles::internal
