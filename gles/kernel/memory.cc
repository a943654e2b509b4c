module;

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/substitute.h"

module weft.gles.kernel.memory;

namespace weft::gles::internal {
namespace {

// The word that starts `shift` bits into `low`. No shift reaches 32, which GLSL leaves undefined.
constexpr std::string_view kFunnel = R"(uint Funnel(uint low, uint high, int shift) {
  return (low >> shift) | ((high << 1) << (31 - shift));
}
)";

// Sets the bits of `mask` in a word of buffer $0, whose other bits may be another invocation's.
constexpr std::string_view kMerge = R"(void Merge$0(int word, uint bits, uint mask) {
  if (mask == 0xffffffffu) {
    b$0[word] = bits;
  } else {
    atomicAnd(b$0[word], ~mask);
    atomicOr(b$0[word], bits & mask);
  }
}
)";

int PixelBytes(const Stored& image) { return SizeOf(image.type) * image.channels; }

std::string Buffer(const Stored& image) { return absl::StrCat("b", image.binding); }

std::string_view Component(int word) { return std::string_view("xyzw").substr(word % 4, 1); }

// The word that holds `address`, and how many bits into it that is.
Term WordAt(const Stored& image, const Term& address) {
  return Cat(Buffer(image), "[(", address, ") >> 2]");
}
Term ShiftOf(const Term& address) { return Cat("((", address, ") & 3) * 8"); }

}  // namespace

void Memory::Declare(const Stored& image) {
  constexpr std::string_view kBlock =
      "layout(std430, binding = $0) $1buffer $2$0 { $3 $4$0[]; };\n";
  const std::string_view access = image.written ? "" : "readonly ";
  writer_.Declare(absl::Substitute(kBlock, image.binding, access, "Words", "uint", "b"));
  if (wide_)
    writer_.Declare(absl::Substitute(kBlock, image.binding, access, "Quads", "uvec4", "q"));
}

Term Memory::RowAddress(const Stored& image, const Term& row) {
  const auto uniform = [&](Word::Kind kind) { return writer_.Uniform(kind, image.image); };
  const Term origin =
      writer_.Let("int", Cat(uniform(Word::kOffset), " + plane * ", uniform(Word::kStrideChannel),
                             " + batch * ", uniform(Word::kStrideBatch)));
  return writer_.Let("int", Cat(origin, " + ", row, " * ", uniform(Word::kStrideY)));
}

Term Memory::Address(const Stored& image, const Term& row_address, const Term& column,
                     int channel) {
  Term pixel = Cat(row_address, " + ", column, " * ", writer_.Uniform(Word::kStrideX, image.image));
  if (channel == 0) return pixel;
  return Cat(pixel, " + ", channel, " * ", writer_.Uniform(Word::kStrideChannel, image.image));
}

Number Memory::Load(const Stored& image, const Term& row_address, const Term& column, int channel) {
  const Term address = writer_.Let("int", Address(image, row_address, column, channel));
  Term word = writer_.Let("uint", WordAt(image, address));
  word.level = std::max(word.level, kBody);
  return arithmetic_.Extract(image.type, word, ShiftOf(address));
}

Number Memory::Load(const Stored& image, const Term& row_address, const Window& window, int index,
                    int channel) {
  const Term key = Cat(image.image, " ", window.columns.front(), " ", window.columns.size());
  const int level = std::max(key.level, row_address.level);
  const auto [entry, is_new] = loaded_.try_emplace(key.text + row_address.text);
  if (is_new) {
    entry->second = writer_.NewName("w") + "_";
    Batch alone{image, window};
    Batch& batch =
        level == kPrologue ? prologue_.try_emplace(key.text, alone).first->second : alone;
    batch.row_addresses.push_back(row_address);
    batch.names.push_back(entry->second);
    if (level != kPrologue) Write(alone, level);
  }
  const int byte = (index * image.channels + channel) * SizeOf(image.type);
  const Term word{absl::StrCat(entry->second, byte / 4), std::max(level, kBody), true};
  return arithmetic_.Extract(image.type, word, Cat(byte % 4 * 8));
}

void Memory::FinishPrologue() {
  for (const auto& [key, batch] : prologue_) Write(batch, kPrologue);
}

void Memory::Write(const Batch& batch, int level) {
  const Stored& image = batch.image;
  const Window& window = batch.window;
  const int size = SizeOf(image.type);
  const int words = static_cast<int>(window.columns.size()) * PixelBytes(image) / 4;
  const auto line = [&](const auto&... parts) { writer_.Line(level, Cat(parts...).text); };
  const auto for_each_word = [&](auto visit) {
    for (size_t row = 0; row < batch.names.size(); ++row) {
      for (int word = 0; word < words; ++word) {
        visit(batch.names[row], batch.row_addresses[row], word);
      }
    }
  };
  const Term start = writer_.Let("int", Cat(window.first, " * ", PixelBytes(image)));
  const Term alignment = writer_.Uniform(Word::kAlignment, image.image);

  for_each_word(
      [&](const std::string& name, const Term&, int word) { line("uint ", name, word, ";"); });
  std::string_view otherwise;
  if (wide_ && words % 4 == 0) {
    line("if (", window.inside, " && ((", alignment, " | ", start, ") & 15) == 0) {");
    for_each_word([&](const std::string& name, const Term& row, int word) {
      if (word % 4 == 0) {
        line("  uvec4 ", name, "q", word / 4, " = q", image.binding, "[((", row, " + ", start,
             ") >> 4) + ", word / 4, "];");
      }
      line("  ", name, word, " = ", name, "q", word / 4, ".", Component(word), ";");
    });
    otherwise = "} else ";
  }
  if (size == 4 || !wide_ || words % 4 != 0) {
    line(otherwise, "if (", window.inside, " && ((", alignment, " | ", start, ") & 3) == 0) {");
    for_each_word([&](const std::string& name, const Term& row, int word) {
      line("  ", name, word, " = ", Buffer(image), "[((", row, " + ", start, ") >> 2) + ", word,
           "];");
    });
  }
  if (size < 4) {
    writer_.Declare(kFunnel);
    line("} else if (", window.inside, " && ", alignment, " != -1) {");
    for_each_word([&](const std::string& name, const Term& row, int word) {
      // The word after the last is read only if it holds some of the row.
      const Term at = Cat(row, " + ", start);
      const Term next = Cat(at, " + ", 4 * word + (word + 1 == words ? 3 : 4));
      line("  ", name, word, " = Funnel(", WordAt(image, Cat(at, " + ", 4 * word)), ", ",
           WordAt(image, next), ", ", ShiftOf(at), ");");
    });
  }
  line("} else {");
  for (size_t index = 0; const Term& column : window.columns)
    line("  int c", index++, " = ", column, ";");
  for_each_word([&](const std::string& name, const Term& row, int word) {
    for (int byte = 0; byte < 4; byte += size) {
      const int element = (4 * word + byte) / size;
      const Term at =
          Address(image, row, Cat("c", element / image.channels), element % image.channels);
      const Term bits = size == 4 ? WordAt(image, at)
                                  : Cat("bitfieldExtract(", WordAt(image, at), ", ", ShiftOf(at),
                                        ", ", 8 * size, ") << ", 8 * byte);
      line("  ", name, word, byte == 0 ? " = " : " |= ", bits, ";");
    }
  });
  line("}");
}

void Memory::Store(const Stored& image, const Term& x, const Term& y, int columns,
                   std::span<const Number> elements) {
  const int size = SizeOf(image.type);
  const int count = columns * image.channels;
  const int per_word = 4 / size;
  const int words = (count + per_word - 1) / per_word;
  const int rows = static_cast<int>(elements.size()) / count;
  const auto line = [&](const auto&... parts) { writer_.Line(kBody, Cat(parts...).text); };

  std::vector<Term> packed;
  for (int index = 0; index < rows * words; ++index) {
    const int first = index % words * per_word;
    const std::span<const Number> parts = elements.subspan(index / words * count + first);
    Term word = Arithmetic::Bits(parts[0]);
    for (int part = 1; part < std::min(per_word, count - first); ++part) {
      word = Cat("bitfieldInsert(", word, ", ", Arithmetic::Bits(parts[part]), ", ",
                 8 * size * part, ", ", 8 * size, ")");
    }
    packed.push_back(writer_.Let("uint", word));
  }

  const auto uniform = [&](Word::Kind kind) { return writer_.Uniform(kind); };
  std::vector<Term> addresses;
  addresses.reserve(rows);
  for (int row = 0; row < rows; ++row)
    addresses.push_back(RowAddress(image, Cat("(", y, " + ", row, ")")));
  // Calls `write` within a test that the row is wanted, where `at` is its first address.
  const auto for_each_row = [&](const Term& offset, auto write) {
    for (int row = 0; row < rows; ++row) {
      line("  if (", y, " + ", row, " >= ", uniform(Word::kBeginY), " && ", y, " + ", row, " < ",
           uniform(Word::kEndY), ") {");
      line("    int at = ", addresses[row], " + ", offset, ";");
      write(std::span(packed).subspan(static_cast<size_t>(row) * words, words));
      line("  }");
    }
  };
  const Term start = Cat(x, " * ", PixelBytes(image));
  const Term alignment = writer_.Uniform(Word::kAlignment, image.image);
  const Term whole = writer_.Let("bool", Cat(x, " >= ", uniform(Word::kBeginX), " && ", x, " + ",
                                             columns, " <= ", uniform(Word::kEndX)));
  const std::string buffer = Buffer(image);
  const std::string merge = absl::StrCat("    Merge", image.binding, "(");
  if (size < 4) writer_.Declare(absl::Substitute(kMerge, image.binding));

  if (count % per_word == 0) {
    std::string_view otherwise;
    if (wide_ && words % 4 == 0) {
      line("if (", whole, " && (", alignment, " & 15) == 0) {");
      for_each_row(start, [&](std::span<const Term> row) {
        for (int word = 0; word < words; word += 4) {
          line("    q", image.binding, "[(at >> 4) + ", word / 4, "] = uvec4(", row[word], ", ",
               row[word + 1], ", ", row[word + 2], ", ", row[word + 3], ");");
        }
      });
      otherwise = "} else ";
    }
    line(otherwise, "if (", whole, " && ", alignment, " != -1) {");
    for_each_row(start, [&](std::span<const Term> row) {
      if (size == 4) {
        for (int word = 0; word < words; ++word)
          line("    ", buffer, "[(at >> 2) + ", word, "] = ", row[word], ";");
        return;
      }
      // Only the two ends share their words with other invocations.
      line("    int shift = (at & 3) * 8;");
      line(merge, "at >> 2, ", row[0], " << shift, 0xffffffffu << shift);");
      for (int word = 1; word < words; ++word) {
        line("    ", buffer, "[(at >> 2) + ", word, "] = (", row[word], " << shift) | ((",
             row[word - 1], " >> 1) >> (31 - shift));");
      }
      line("    if (shift != 0) Merge", image.binding, "((at >> 2) + ", words, ", ", row[words - 1],
           " >> (32 - shift), ~(0xffffffffu << shift));");
    });
  }

  line(count % per_word == 0 ? "} else {" : "{");
  for_each_row(Cat("0"), [&](std::span<const Term> row) {
    line("    for (int i = 0; i < ", count, "; ++i) {");
    line("      int column = ", x, " + i / ", image.channels, ";");
    line("      if (column < ", uniform(Word::kBeginX), " || column >= ", uniform(Word::kEndX),
         ") continue;");
    line("      int to = ", Address(image, Cat("at"), Cat("column"), 0), " + i % ", image.channels,
         " * ", writer_.Uniform(Word::kStrideChannel, image.image), ";");
    Term word = row[words - 1];
    for (int index = words - 2; index >= 0; --index)
      word = Cat("i < ", (index + 1) * per_word, " ? ", row[index], " : ", word);
    line("      uint word = ", word, ";");
    if (size == 4) {
      line("      ", buffer, "[to >> 2] = word;");
    } else {
      line("  ", merge, "to >> 2, (word >> (i % ", per_word, " * ", 8 * size,
           ")) << (to & 3) * 8, ", (1 << 8 * size) - 1, "u << (to & 3) * 8);");
    }
    line("    }");
  });
  line("}");
}

}  // namespace weft::gles::internal
