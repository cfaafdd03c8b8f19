#include "input/json/scan.h"

namespace calve::input {
namespace {

class BracketCounter {
 public:
  /// Takes the next 16 bytes, and returns how many of them it took to close the first bracket, or 0.
  int take(const char* at, unsigned line_ends) {
    const Bytes16 bytes = load16(at);
    unsigned inside = true_bits(bytes == '"');
    for (const int shift : {1, 2, 4, 8}) inside ^= inside << shift;
    if (in_string_) inside = ~inside;
    if (is_escaped_ || (true_bits(bytes == '\\') | (line_ends & inside)) != 0) return take_singly(at);
    in_string_ = (inside & 0x8000) != 0;
    // Square brackets differ from braces in this bit alone.
    const Bytes16 folded = bytes | 0x20;
    for (unsigned brackets = true_bits((folded == '{') | (folded == '}')) & ~inside; brackets != 0;
         brackets &= brackets - 1) {
      if (closes(at[std::countr_zero(brackets)])) return std::countr_zero(brackets) + 1;
    }
    return 0;
  }

 private:
  bool closes(char letter) {
    if (letter == '{' || letter == '[') ++depth_;
    return (letter == '}' || letter == ']') && --depth_ == 0;
  }

  int take_singly(const char* at) {
    for (int index = 0; index < 16; ++index) {
      const char letter = at[index];
      if (!in_string_ && closes(letter)) return index + 1;
      if (letter == '"' && !is_escaped_) in_string_ = !in_string_;
      // No string has a line end in it, so a missing quote cannot hide the records that follow.
      if (letter == '\n') in_string_ = false;
      is_escaped_ = in_string_ && !is_escaped_ && letter == '\\';
    }
    return 0;
  }

  std::int64_t depth_ = 0;
  bool in_string_ = false;
  bool is_escaped_ = false;
};

}  // namespace

const char* brackets_end(const char* at, const char* end) {
  for (BracketCounter counter; at < end; at += 16) {
    if (const int size = counter.take(at, true_bits(load16(at) == '\n')))
      return at + size <= end ? at + size : nullptr;
  }
  return nullptr;
}

const char* plain_value_end(const char* at) {
  if (*at == '{' || *at == '[') {
    for (BracketCounter counter;; at += 16) {
      const unsigned line_ends = true_bits(load16(at) == '\n');
      const int size = counter.take(at, 0);
      if (size != 0 && size <= std::countr_zero(line_ends)) return at + size;
      if (line_ends != 0) return nullptr;
    }
  }
  if (*at == '"') {
    at = plain_string_end(at + 1);
    return at == nullptr ? nullptr : at + 1;
  }
  if (has_word(at, "null") || has_word(at, "true")) return at + 4;
  if (*at == 'f' && has_word(at + 1, "alse")) return at + 5;
  const char* end = number_end(at);
  return end == at ? nullptr : end;
}

}  // namespace calve::input
