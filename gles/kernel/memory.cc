module;

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <iterator>
#include <numeric>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/substitute.h"

module weft.gles.kernel.memory;

import weft.gles.kernel.grid;

namespace weft::gles::internal {
namespace {

// The word that starts `shift` bits into `low`. No shift reaches 32, which GLSL leaves undefined.
constexpr std::string_view kFunnel = R"(uint Funnel(uint low, uint high, int shift) {
  return (low >> shift) | ((high << 1) << (31 - shift));
}
)";

// Sets the bits of `mask` in a word of buffer $0, whose other bits may be another invocation's.
constexpr std::string_view kMerge = R"(void Merge$0(int at, uint bits, uint mask) {
  atomicAnd(words$0[at >> 2], ~mask);
  atomicOr(words$0[at >> 2], bits & mask);
}
)";

// With its address, and the driver's own test of that.
constexpr int kAccessCost = 6;

// Fewer words of an unaligned row are faster to load one by one.
constexpr int kLeastPickedWords = 8;

std::string_view TypeOfBytes(int bytes) {
  return bytes == 4 ? "uint" : bytes == 8 ? "uvec2" : "uvec4";
}

Term Plus(const Term& term, int64_t more) {
  return more == 0 ? term : Cat(term, more < 0 ? " - " : " + ", std::abs(more));
}

Term ShiftOf(const Term& address) { return Cat("(", address, " & 3) * 8"); }

// The index of the element of `bytes` that holds `address`.
Term IndexOf(const Term& address, int bytes) {
  return Cat("[", address, " >> ", __builtin_ctz(bytes), "]");
}

}  // namespace

std::string Memory::Array(const Stored& image, int bytes) {
  std::string name = absl::StrCat(bytes == 4   ? "words"
                                  : bytes == 8 ? "pairs"
                                               : "quads",
                                  image.binding);
  writer_.Declare(absl::Substitute("layout(std430, binding = $0) $1buffer Of_$2 { $3 $2[]; };\n",
                                   image.binding, image.written ? "" : "readonly ", name,
                                   TypeOfBytes(bytes)));
  return name;
}

std::string Memory::Merge(const Stored& image) {
  Array(image, 4);
  writer_.Declare(absl::Substitute(kMerge, image.binding));
  return absl::StrCat("Merge", image.binding);
}

void Memory::AddStore(std::string text, int64_t cost) {
  const std::string name = writer_.Reserve(kBody);
  writer_.Define(name, std::move(text), cost);
  stores_ += name + " ";
}

int Memory::Widest(int64_t granule) const {
  if (granule % 16 == 0 && aliases_ > 1) return 16;
  return granule % 8 == 0 && aliases_ > 2 ? 8 : 4;
}

// The element of `bytes` that is `further` on from the one that holds `address`.
Term Memory::Fetch(const Stored& image, const Term& address, int bytes, int64_t further) {
  const int shift = __builtin_ctz(bytes);
  const Term last = writer_.Uniform(Word::kLastByte, image.image);
  const Term index = Plus(Cat("(", address, " >> ", shift, ")"), further);
  return Cat(Array(image, bytes), "[min(uint(", index, "), uint(", last, " >> ", shift, "))]");
}

// The address of pixel (0, 0), for the invocation's `plane` and `batch`.
Term Memory::Origin(const Stored& image) {
  const auto uniform = [&](Word::Kind kind) { return writer_.Uniform(kind, image.image); };
  const Term offset = uniform(Word::kOffset);
  const Term plane = Cat(" + plane * ", uniform(Word::kStrideChannel));
  return Cat(offset, plane, " + batch * ", uniform(Word::kStrideBatch));
}

Term Memory::RowAddress(const Stored& image, const Place& row) {
  const Term origin = writer_.Let("int", Origin(image));
  return writer_.Let("int", Cat(origin, " + ", row.Position(), " * ",
                                writer_.Uniform(Word::kStrideY, image.image)));
}

Term Memory::ElementAddress(const Stored& image, const Point& at, int channel) {
  const Term row = RowAddress(image, at[1]);
  Term pixel = writer_.Let("int", Cat(row, " + ", at[0].Position(), " * ",
                                      writer_.Uniform(Word::kStrideX, image.image)));
  if (channel == 0) return pixel;
  return writer_.Let(
      "int", Cat(pixel, " + ", channel, " * ", writer_.Uniform(Word::kStrideChannel, image.image)));
}

Term Memory::IsAligned(const Stored& image, int bytes) {
  return Cat("(", writer_.Uniform(Word::kMisalignment, image.image), " & ", bytes - 1, ") == 0");
}

Number Memory::LoadElement(const Stored& image, const Point& at, int channel) {
  Term address = ElementAddress(image, at, channel);
  address.level = std::max(address.level, kBody);
  return arithmetic_.Extract(image.type, writer_.Let("uint", Fetch(image, address, 4), kAccessCost),
                             ShiftOf(address));
}

void Memory::StorePixel(const Stored& image, const Point& at, std::span<const Number> channels) {
  const std::string words = Array(image, 4);
  const int size = SizeOf(image.type);
  std::string text;
  for (int channel = 0; const Number& element : channels) {
    const Term to = ElementAddress(image, at, channel++);
    const Term bits = Arithmetic::Bits(element);
    text += size == 4 ? Cat(words, IndexOf(to, 4), " = ", bits, ";\n").text
                      : Cat(Merge(image), "(", to, ", ", bits, " << ", ShiftOf(to), ", ",
                            (1 << 8 * size) - 1, "u << ", ShiftOf(to), ");\n")
                            .text;
    writer_.Need(bits.text);
  }
  AddStore(text, kAccessCost * std::ssize(channels));
}

std::string Memory::Window::Variable(const Row& row, int64_t word) const {
  return absl::StrCat(name, "_", row.index, word < 0 ? "_m" : "_", std::abs(word));
}

Number Memory::LoadInBlock(const Stored& image, const Point& at, int channel) {
  const Place& column = at[0];
  const int64_t step = column.step * image.PixelBytes();
  const Term row = RowAddress(image, at[1]);
  const Term address = writer_.Let("int", Cat(row, " + ", column.base, " * ", step));
  // A sample's row may depend on another sample, so those are never loaded together.
  const Term around = column.step == 1 ? address : column.Start();
  const auto [entry, is_new] =
      windows_.try_emplace(Cat(image.image, " ", around, " ", writer_.BlockAt(address.level)).text,
                           Window{image, static_cast<int>(std::gcd(step, 16)), {}});
  Window& window = entry->second;
  if (is_new) window.name = writer_.Reserve(address.level);

  const int64_t byte = column.offset * image.PixelBytes() + int64_t{channel} * SizeOf(image.type);
  const auto index = static_cast<int>(window.rows.size());
  Window::Row& words = window.rows.try_emplace(address.text, Window::Row{index}).first->second;
  words.words[byte >> 2] |= (byte & 3) != 0;
  const Term word{window.Variable(words, byte >> 2), std::max(address.level, kBody), true};
  return arithmetic_.Extract(image.type, word, static_cast<int>(byte & 3) * 8);
}

// The words of each aligned run come in the narrowest load that holds them all.
std::string Memory::AlignedLoads(const Window& window, int64_t& cost) {
  const int most = Widest(window.granule) / 4;
  std::string text;
  for (const auto& [address, row] : window.rows) {
    for (auto word = row.words.begin(); word != row.words.end();) {
      const auto end = row.words.upper_bound(word->first | (most - 1));
      const int64_t apart = word->first ^ std::prev(end)->first;
      const int count = apart == 0 ? 1 : apart == 1 && Widest(8) == 8 ? 2 : 4;
      const int64_t first = word->first & -count;
      absl::StrAppend(&text, "  { ", TypeOfBytes(4 * count),
                      " v = ", Fetch(window.image, {address}, 4 * count, first / count).text, ";");
      for (; word != end; ++word) {
        absl::StrAppend(&text, " ", window.Variable(row, word->first), " = v", count > 1 ? "." : "",
                        std::string_view("xyzw").substr(word->first - first, count > 1), ";");
      }
      text += " }\n";
      cost += kAccessCost;
    }
  }
  return text;
}

// Declares w0, w1 and so on, the `words` from the one that holds `address`. They are picked from
// aligned quads, which takes fewer instructions than a load for each.
std::string Memory::QuadsAround(const Stored& image, const Term& address, int64_t words) {
  std::string text =
      Cat("bool two = (", address, " & 8) != 0, one = (", address, " & 4) != 0;").text;
  for (int64_t quad = 0; 4 * quad < words + 3; ++quad)
    text += Cat(" uvec4 q", quad, " = ", Fetch(image, address, 16, quad), ";").text;
  const auto loaded = [](int64_t word) { return Cat("q", word / 4, "[", word % 4, "]"); };
  for (int64_t word = 0; word <= words; ++word)
    text += Cat(" uint s", word, " = two ? ", loaded(word + 2), " : ", loaded(word), ";").text;
  for (int64_t word = 0; word < words; ++word)
    absl::StrAppend(&text, " uint w", word, " = one ? s", word + 1, " : s", word, ";");
  return text;
}

std::string Memory::ShiftedLoads(const Window& window, int64_t& cost) {
  const bool shifts = SizeOf(window.image.type) < 4;
  if (shifts) writer_.Declare(kFunnel);
  std::string text;
  for (const auto& [address, row] : window.rows) {
    const int64_t first = row.words.begin()->first;
    const auto& [last, last_spans] = *row.words.rbegin();
    const int64_t reach = last - first + 1 + (shifts && last_spans);
    const bool by_quads = unaligned_ && Widest(16) == 16 && reach >= kLeastPickedWords &&
                          3 * std::ssize(row.words) >= 2 * reach;
    const auto fetch = [&](int64_t word) {
      return by_quads ? Cat("w", word - first) : Fetch(window.image, {address}, 4, word);
    };
    text += "  {\n";
    if (by_quads)
      absl::StrAppend(&text, "    ",
                      QuadsAround(window.image, Cat("(", Plus({address}, 4 * first), ")"), reach),
                      "\n");
    for (const auto& [word, spans] : row.words) {
      Term value = fetch(word);
      if (shifts && spans) {
        value = Cat("Funnel(", value, ", ", fetch(word + 1), ", ", ShiftOf({address}), ")");
      } else if (shifts) {
        value = Cat(value, " >> ", ShiftOf({address}));
      }
      absl::StrAppend(&text, "    ", window.Variable(row, word), " = ", value.text, ";\n");
      cost += kAccessCost * (1 + spans);
    }
    text += "  }\n";
  }
  return text;
}

void Memory::Finish() {
  for (const auto& [key, window] : windows_) {
    std::string text;
    for (const auto& [address, row] : window.rows) {
      for (const auto& [word, spans] : row.words)
        absl::StrAppend(&text, text.empty() ? "uint " : ", ", window.Variable(row, word));
    }
    int64_t cost = 0;
    std::string loads = ShiftedLoads(window, cost);
    if (const int widest = Widest(window.granule);
        window.granule >= 4 && widest > SizeOf(window.image.type)) {
      cost = 0;
      loads = absl::StrCat("if (", IsAligned(window.image, widest).text, ") {\n",
                           AlignedLoads(window, cost), "} else {\n", loads, "}\n");
    } else {
      loads = absl::StrCat("{\n", loads, "}\n");
    }
    writer_.Define(window.name, absl::StrCat(text, ";\n", loads), cost);
  }
  writer_.Need(stores_);
}

void Memory::StoreBlock(const Stored& image, const Point& corner, std::span<const Term> words) {
  const auto& [x, y] = corner;
  const auto count = static_cast<int>(std::ssize(words) / y.step);
  const int widest = Widest(int64_t{4} * count);
  const std::string array = Array(image, 4);
  const auto interior = [&](Grid::Word word) { return writer_.Uniform(Word::kGrid, word); };
  const Term left = interior(Grid::kInteriorLeft);
  const Term right = interior(Grid::kInteriorRight);
  const Term top = interior(Grid::kInteriorTop);
  const Term bottom = interior(Grid::kInteriorBottom);

  std::string text;
  const auto line = [&](const auto&... parts) { text += Cat(parts..., "\n").text; };
  // Calls `write` within a test that the row is wanted, with the address of its first word.
  const auto for_each_row = [&](auto write) {
    for (Place row = y; row.offset < y.step; ++row.offset) {
      line("  if (", row.Position(), " >= ", top, " && ", row.Position(), " < ", bottom, ") {");
      const Term start = RowAddress(image, row);
      line("    int at = ", start, " + ", x.base, " * ", 4 * count, ";");
      write(words.subspan(row.offset * count, count));
      line("  }");
    }
  };

  if (widest > 4) {
    line("if (", IsAligned(image, widest), " && ", x.Start(), " >= ", left, " && ", x.Start(),
         " + ", x.step, " <= ", right, ") {");
    for_each_row([&](std::span<const Term> row) {
      for (int word = 0; word < count; word += widest / 4) {
        Term parts = row[word];
        for (const Term& part : row.subspan(word + 1, widest / 4 - 1))
          parts = Cat(parts, ", ", part);
        line("    ", Array(image, widest), IndexOf(Plus({"at"}, int64_t{4} * word), widest), " = ",
             TypeOfBytes(widest), "(", parts, ");");
      }
    });
    text += "} else ";
  }
  if (SizeOf(image.type) < 4) {
    // The interior then has only whole blocks, whose two ends share their words with others.
    line("if (!(", IsAligned(image, 4), ")) {");
    for_each_row([&](std::span<const Term> row) {
      line("    int shift = ", ShiftOf({"at"}), ";");
      line("    ", Merge(image), "(at, ", row[0], " << shift, ~0u << shift);");
      for (int word = 1; word < count; ++word) {
        line("    ", array, IndexOf(Plus({"at"}, int64_t{4} * word), 4), " = ", row[word],
             " << shift | ", row[word - 1], " >> 1 >> (31 - shift);");
      }
      line("    if (shift != 0) ", Merge(image), "(at + ", 4 * count, ", ", row.back(),
           " >> (32 - shift), ~(~0u << shift));");
    });
    text += "} else ";
  }
  line("{");
  for_each_row([&](std::span<const Term> row) {
    for (int word = 0; word < count; ++word) {
      const Term column = Place{x.base, x.step, 4 * word / image.PixelBytes()}.Position();
      line("    if (", column, " >= ", left, " && ", column, " < ", right, ") ", array,
           IndexOf(Plus({"at"}, int64_t{4} * word), 4), " = ", row[word], ";");
    }
  });
  line("}");
  AddStore(text, kAccessCost * std::ssize(words) * 4 / widest);
}

}  // namespace weft::gles::internal
