module;

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module weft.gles.kernel.writer;

namespace weft::gles::internal {
namespace {

constexpr int64_t kUsualTrips = 6;
constexpr int64_t kMostTrips = 1000;

bool IsDigit(char c) { return c >= '0' && c <= '9'; }
bool IsInName(char c) { return IsDigit(c) || c == '_' || ((c | 32) >= 'a' && (c | 32) <= 'z'); }

// Takes `text` past the next variable of a statement, which it returns; nothing if there is none.
std::string_view TakeVariable(std::string_view& text) {
  while (!text.empty()) {
    const size_t length = std::ranges::find_if_not(text, IsInName) - text.begin();
    const std::string_view word = text.substr(0, length);
    text.remove_prefix(std::max<size_t>(length, 1));
    if (length > 1 && word[0] == 't' && IsDigit(word[1])) return word;
  }
  return {};
}

int StatementOf(std::string_view variable) {
  int id = 0;
  std::from_chars(variable.data() + 1, variable.data() + variable.size(), id);
  return id;
}

std::string Indented(std::string_view lines) {
  std::string text;
  for (const char c : lines) {
    if (text.empty() || text.back() == '\n') text += "  ";
    text += c;
  }
  return text;
}

}  // namespace

Term Writer::Let(std::string_view type, const Term& expression, int cost) {
  const auto [entry, is_new] =
      open_[expression.level].names.try_emplace(absl::StrCat(type, expression.text));
  if (is_new) {
    entry->second = Reserve(expression.level);
    Define(entry->second, absl::StrCat(type, " ", entry->second, " = ", expression.text, ";\n"),
           cost);
    statements_.back().varies = expression.varies;
  }
  return {entry->second, expression.level, expression.varies};
}

std::string Writer::Reserve(int level) {
  statements_.push_back({BlockAt(level)});
  return absl::StrCat("t", statements_.size() - 1);
}

void Writer::Define(const std::string& name, std::string text, int64_t cost) {
  Statement& statement = statements_[StatementOf(name)];
  statement.text = std::move(text);
  statement.cost = cost;
}

std::string Writer::OpenLoop() {
  std::string name = Reserve(level());
  open_.push_back({StatementOf(name)});
  return name;
}

Term Writer::Uniform(Word::Kind kind, int32_t index, int axis, int32_t detail) {
  std::vector<Word>& words = preamble_.words;
  const Word word{static_cast<Word::Kind>(kind + axis), index, detail};
  const auto place = std::ranges::find(words, word) - words.begin();
  if (place == std::ssize(words)) words.push_back(word);
  return Cat("u[", place / 4, "].", std::string_view("xyzw").substr(place % 4, 1));
}

void Writer::Declare(std::string_view text) {
  if (preamble_.declarations.find(text) == std::string::npos) preamble_.declarations += text;
}

Path Writer::Finish() const {
  // Depth first, with a stack of its own, since a kernel can be a chain of thousands of steps.
  std::map<int, std::vector<int>> blocks;
  std::vector<bool> seen(statements_.size());
  std::vector<std::pair<int, std::string_view>> pending = {{-1, needed_}};
  while (!pending.empty()) {
    auto& [id, unread] = pending.back();
    if (const std::string_view variable = TakeVariable(unread); variable.empty()) {
      if (id >= 0) blocks[statements_[id].block].push_back(id);
      pending.pop_back();
    } else if (const int next = StatementOf(variable); !seen[next]) {
      seen[next] = true;
      pending.emplace_back(next, statements_[next].text);
    }
  }

  Path path;
  std::map<std::string_view, std::pair<int, int>> lives;  // Its first and last statements.
  int count = 0;
  const auto write = [&](const auto& self, int block, int64_t trips) -> std::string {
    std::string lines;
    for (const int id : blocks[block]) {
      std::string_view text = statements_[id].text;
      const size_t body = text.find(kLoopBody);
      lines += text.substr(0, body);
      if (body != std::string_view::npos)
        absl::StrAppend(&lines, self(self, id, std::min(trips * kUsualTrips, kMostTrips)),
                        text.substr(body + kLoopBody.size()));
      path.cost += statements_[id].cost;
      path.work += statements_[id].cost * trips;
      for (std::string_view variable; !(variable = TakeVariable(text)).empty();) {
        if (statements_[StatementOf(variable)].varies)
          lives.try_emplace(variable, count, count).first->second.second = count;
      }
      ++count;
    }
    return Indented(lines);
  };
  for (const int level : {kPrologue, kBody}) path.text += Indented(write(write, BlockAt(level), 1));

  std::vector<int> changes(count);
  for (const auto& [variable, life] : lives) ++changes[life.first], --changes[life.second];
  for (int64_t live = 0; const int change : changes)
    path.registers = std::max(path.registers, live += change);
  return path;
}

}  // namespace weft::gles::internal
