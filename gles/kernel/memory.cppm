// Loads and stores in GLSL, of any element size at any strides.
//
// An invocation moves a row of its block as whole words: with 16-byte accesses where the row is
// aligned, with shifts where it is not, and an element at a time where it is cut off or has gaps.
// The choice is made at run time, so that one shader serves every size and pitch.
module;

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

export module weft.gles.kernel.memory;

export import weft.gles.kernel.arithmetic;
export import weft.kernel.graph;

export namespace weft::gles::internal {

// An image that a shader reads or writes.
struct Stored {
  kernel::ImageId image;
  DataType type;
  int channels;  // That one invocation sees.
  int binding;
  bool written;
};

// Some columns that each invocation reads in several rows.
struct Window {
  Term first;
  Term inside;  // Whether they are all in the image.
  // Where the border puts each of them. These are expressions, evaluated only when needed.
  std::vector<Term> columns;
};

class Memory {
 public:
  // With `wide`, each buffer is declared a second time, as uvec4s.
  Memory(Writer& writer, Arithmetic& arithmetic, bool wide)
      : writer_(writer), arithmetic_(arithmetic), wide_(wide) {}

  void Declare(const Stored& image);

  // The address of column 0 in `row`, for the invocation's `plane` and `batch`.
  Term RowAddress(const Stored& image, const Term& row);

  Number Load(const Stored& image, const Term& row_address, const Term& column, int channel);

  // Pixel `index` of a window, whose bytes must fill whole words.
  Number Load(const Stored& image, const Term& row_address, const Window& window, int index,
              int channel);

  // Writes the loads of windows that belong in the prologue. Call it once, after the last Load.
  void FinishPrologue();

  // Writes those of a block's elements that are within the dispatch's box. They are in row order.
  void Store(const Stored& image, const Term& x, const Term& y, int columns,
             std::span<const Number> elements);

 private:
  // One window of one image.
  struct Batch {
    Stored image;
    Window window;
    std::vector<Term> row_addresses = {};
    std::vector<std::string> names = {};  // Word k of row i is names[i] followed by k.
  };

  void Write(const Batch& batch, int level);
  Term Address(const Stored& image, const Term& row_address, const Term& column, int channel);

  Writer& writer_;
  Arithmetic& arithmetic_;
  bool wide_;
  std::map<std::string, Batch> prologue_;
  std::map<std::string, std::string> loaded_;
};

}  // namespace weft::gles::internal
