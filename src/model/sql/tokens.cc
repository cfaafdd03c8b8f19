#include "model/sql/tokens.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <limits>

#include "base/text.h"

namespace calve::sql {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_continuation(char c) { return (static_cast<unsigned char>(c) & 0xc0) == 0x80; }
bool is_letter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || static_cast<unsigned char>(c) > 127;
}

std::size_t count_characters(std::string_view text) {
  return text.size() - static_cast<std::size_t>(std::ranges::count_if(text, is_continuation));
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(source) {}

  Token next() {
    skip_blanks();
    Token token{.offset = at_};
    if (at_ < source_.size()) read(token);
    token.end = at_;
    return token;
  }

 private:
  static constexpr std::string_view no_break_space = "\u00a0";
  static constexpr std::string_view byte_order_mark = "\ufeff";

  [[nodiscard]] char peek(std::size_t ahead = 0) const {
    return at_ + ahead < source_.size() ? source_[at_ + ahead] : '\0';
  }
  [[nodiscard]] bool at(std::string_view text) const { return source_.substr(at_).starts_with(text); }
  [[nodiscard]] bool at_curly_quote() const { return at("‘") || at("’") || at("“") || at("”"); }
  [[nodiscard]] bool in_word() const {
    return (is_letter(peek()) || is_digit(peek())) && !at(no_break_space) && !at_curly_quote();
  }

  void skip_blanks() {
    while (at_ < source_.size()) {
      if (std::string_view(" \t\r\n\f").contains(peek())) {
        ++at_;
      } else if (at(no_break_space) || at(byte_order_mark)) {
        at_ += utf8_character_size(source_.substr(at_));
      } else if (at("--")) {
        at_ = std::min(source_.find('\n', at_), source_.size());
      } else if (at("/*")) {
        const std::size_t close = source_.find("*/", at_ + 2);
        if (close == std::string_view::npos) fail_at(source_, at_, "this comment is never closed");
        at_ = close + 2;
      } else {
        return;
      }
    }
  }

  void read(Token& token) {
    const char first = peek();
    const bool prefixed = peek(1) == '\'' && std::string_view("xXrR").contains(first);
    const bool follows_name = at_ > 0 && (is_letter(source_[at_ - 1]) || source_[at_ - 1] == '`');
    if (at_curly_quote()) fail_at(source_, at_, "this is a typographic quote; type a straight one, '");
    if (first == '\'' || first == '"') {
      token.kind = first == '"' ? TokenKind::double_quoted : TokenKind::string;
      token.text = read_quoted(true);
    } else if (first == '`') {
      token.kind = TokenKind::backticked;
      token.text = read_quoted(false);
    } else if (prefixed) {
      read_prefixed(token);
    } else if (is_digit(first) || (first == '.' && is_digit(peek(1)) && !follows_name)) {
      read_number(token);
    } else if (is_letter(first)) {
      read_word(token);
    } else {
      read_symbol(token);
    }
  }

  void read_word(Token& token) {
    while (in_word()) ++at_;
    token.kind = TokenKind::word;
    token.text = source_.substr(token.offset, at_ - token.offset);
  }

  void read_prefixed(Token& token) {
    const bool raw = peek() == 'r' || peek() == 'R';
    ++at_;
    token.kind = raw ? TokenKind::string : TokenKind::bytes;
    token.text = read_quoted(false);
    if (raw) return;
    auto bytes = from_hex(token.text);
    if (!bytes) fail_at(source_, token.offset, "a binary literal needs pairs of hexadecimal digits");
    token.text = std::move(*bytes);
  }

  void skip_digits() {
    while (is_digit(peek())) ++at_;
  }

  void read_number(Token& token) {
    skip_digits();
    const bool has_point = peek() == '.';
    if (has_point) {
      ++at_;
      skip_digits();
    }
    const std::size_t sign = peek(1) == '-' || peek(1) == '+' ? 1 : 0;
    if ((peek() == 'e' || peek() == 'E') && is_digit(peek(1 + sign))) {
      at_ += 1 + sign;
      skip_digits();
    }
    const std::size_t digits_end = at_;
    read_word(token);
    const std::string suffix = lower(source_.substr(digits_end, at_ - digits_end));
    if (suffix.empty() || suffix == "bd" ||
        (suffix.size() == 1 && std::string_view("lsydf").contains(suffix))) {
      token.kind = TokenKind::number;
      token.text = lower(token.text);
    } else if (has_point) {
      fail_at(source_, token.offset, cat(quote(token.text), " is not a number"));
    }  // Otherwise it is a name that starts with a digit, as Spark allows.
  }

  void read_symbol(Token& token) {
    static constexpr std::array<std::string_view, 8> longer = {"<=>", "<=", ">=", "<>",
                                                               "!=",  "==", "||", "::"};
    const auto found = std::ranges::find_if(longer, [&](std::string_view symbol) { return at(symbol); });
    token.kind = TokenKind::symbol;
    token.text = found != longer.end() ? *found : source_.substr(at_, 1);
    if (found == longer.end() && !std::string_view("()[]<>=+-*/%,.:;!").contains(peek())) {
      fail_at(source_, at_, cat("unexpected ", quote(token.text), at("&&") ? "; write AND" : ""));
    }
    at_ += token.text.size();
  }

  std::string read_quoted(bool escapes) {
    const std::size_t start = at_;
    const char mark = source_[at_++];
    std::string text;
    while (at_ < source_.size()) {
      const char c = source_[at_++];
      if (c == mark && peek() != mark) return text;
      if (c == mark) ++at_;
      if (c == '\\' && escapes && at_ < source_.size()) {
        read_escape(text);
      } else {
        text += c;
      }
    }
    fail_at(source_, start, cat("this ", mark, " is never closed"));
  }

  void read_escape(std::string& text) {
    static constexpr std::string_view letters = "ntrbZ0\\'\"";
    static constexpr std::string_view meanings("\n\t\r\b\x1a\0\\'\"", letters.size());
    const std::size_t start = at_ - 1;
    const char c = source_[at_++];
    if (letters.contains(c)) {
      text += meanings[letters.find(c)];
    } else if (c == '%' || c == '_') {  // These keep their backslash, for LIKE.
      text += {'\\', c};
    } else if (c == 'u' || c == 'U') {
      append_utf8(text, read_code_point(c == 'u' ? 4 : 8, start));
    } else {
      fail_at(source_, start, "unknown escape; write \\\\ for a backslash, or use a raw string, r'…'");
    }
  }

  std::uint32_t read_hex(std::size_t digits, std::size_t escape) {
    const std::string_view hex = source_.substr(at_, digits);
    std::uint32_t number = 0;
    if (hex.size() != digits || std::from_chars(hex.begin(), hex.end(), number, 16).ptr != hex.end()) {
      fail_at(source_, escape, cat("this escape needs ", digits, " hexadecimal digits; a backslash is \\\\"));
    }
    at_ += digits;
    return number;
  }

  char32_t read_code_point(std::size_t digits, std::size_t escape) {
    std::uint32_t code = read_hex(digits, escape);
    if (code >> 10 == 0x36 && at("\\u")) {
      at_ += 2;
      const std::uint32_t low = read_hex(4, escape);
      if (low >> 10 == 0x37) code = 0x10000 + ((code & 0x3ff) << 10) + (low & 0x3ff);
    }
    if (code > 0x10ffff || code >> 11 == 0x1b) fail_at(source_, escape, "this escape is not a character");
    return code;
  }

  std::string_view source_;
  std::size_t at_ = 0;
};

std::string upper(std::string_view text) {
  std::string result(text);
  for (char& c : result) c = c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c;
  return result;
}

}  // namespace

void fail_at(std::string_view source, std::size_t offset, std::string_view message) {
  constexpr std::size_t context_bytes = 60;
  const std::size_t line_start = source.substr(0, offset).rfind('\n') + 1;
  const std::size_t line_end = std::min(source.find('\n', offset), source.size());
  std::size_t from = offset - std::min(offset - line_start, context_bytes);
  std::size_t to = std::min(line_end, offset + context_bytes);
  while (from < offset && is_continuation(source[from])) ++from;
  while (to > offset && to < line_end && is_continuation(source[to])) --to;

  const std::string before =
      cat(from > line_start ? "..." : "", printable(source.substr(from, offset - from)));
  const std::string after = cat(printable(source.substr(offset, to - offset)), to < line_end ? "..." : "");
  const std::string line =
      source.contains('\n') ? cat("line ", 1 + std::ranges::count(source.substr(0, offset), '\n'), ", ") : "";
  const std::size_t column = 1 + count_characters(source.substr(line_start, offset - line_start));
  bad_input(message, " (", line, "column ", column, ")\n  ", before, after, "\n  ",
            std::string(count_characters(before), ' '), '^');
}

Tokens::Tokens(std::string_view source) : source_(source) {
  if (!is_utf8(source)) bad_input(quote(source), " is not valid UTF-8");
  Lexer lexer(source);
  do {
    tokens_.push_back(lexer.next());
  } while (tokens_.back().kind != TokenKind::end);
}

const Token& Tokens::peek(std::size_t ahead) const {
  return tokens_[std::min(position_ + ahead, tokens_.size() - 1)];
}

bool Tokens::at(std::string_view phrase, std::size_t ahead) const {
  const std::size_t space = phrase.find(' ');
  const Token& token = peek(ahead);
  if (token.kind != TokenKind::word && token.kind != TokenKind::symbol) return false;
  if (!equals_ignoring_case(token.text, phrase.substr(0, space))) return false;
  return space == std::string_view::npos || at(phrase.substr(space + 1), ahead + 1);
}

bool Tokens::at_name(std::size_t ahead) const {
  const TokenKind kind = peek(ahead).kind;
  return kind == TokenKind::word || kind == TokenKind::backticked || kind == TokenKind::double_quoted;
}

const Token& Tokens::next() {
  const Token& token = peek();
  ++position_;
  return token;
}

bool Tokens::accept(std::string_view phrase) {
  if (!at(phrase)) return false;
  position_ += 1 + static_cast<std::size_t>(std::ranges::count(phrase, ' '));
  return true;
}

void Tokens::expect(std::string_view phrase) {
  if (!accept(phrase)) expected(is_letter(phrase.front()) ? upper(phrase) : quote(phrase));
}

void Tokens::expect_end() const {
  if (!at_end()) expected("the end");
}

std::string Tokens::name(std::string_view what) {
  if (!at_name() || peek().text.empty()) expected(what);
  return next().text;
}

std::vector<std::string> Tokens::dotted_name(std::string_view what) {
  std::vector<std::string> parts{name(what)};
  while (accept(".")) parts.push_back(name("a name after the dot"));
  return parts;
}

std::string Tokens::string(std::string_view what) {
  if (peek().kind != TokenKind::string && peek().kind != TokenKind::double_quoted) {
    expected(cat(what, " in single quotes"));
  }
  return next().text;
}

int Tokens::integer(std::string_view what) {
  const auto number = peek().kind == TokenKind::number ? parse_int(peek().text) : std::nullopt;
  if (!number || *number > std::numeric_limits<int>::max()) expected(what);
  next();
  return static_cast<int>(*number);
}

void Tokens::read_list(const std::function<void()>& read_item) {
  const bool parenthesised = accept("(");
  do {
    read_item();
  } while (accept(","));
  if (parenthesised && !accept(")")) expected("',' or ')'");
}

void Tokens::expected(std::string_view what, const std::vector<std::string>& known) const {
  const Token& token = peek();
  if (at_end()) fail(token.offset, cat("expected ", what, ", but the text ends"));
  const std::string_view written = source_.substr(token.offset, token.end - token.offset);
  const std::string hint = token.kind == TokenKind::word ? suggest(lower(token.text), known) : "";
  fail(token.offset, cat("expected ", what, ", found ",
                         token.kind == TokenKind::string ? "a string" : quote(written), hint));
}

void Tokens::fail(std::size_t offset, std::string_view message) const { fail_at(source_, offset, message); }

void Tokens::check_depth(int depth) const {
  if (depth > max_depth) fail(offset(), cat("this is nested more than ", max_depth, " levels deep"));
}

}  // namespace calve::sql
