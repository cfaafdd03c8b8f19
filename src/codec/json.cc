#include "codec/json.h"

#include <simdjson.h>

#include <bit>
#include <utility>

#include "base/error.h"
#include "base/text.h"

namespace calve::codec {
namespace {

namespace dom = simdjson::dom;

constexpr std::size_t max_json_depth = 512;

dom::element element_of(const std::array<std::uintptr_t, 2>& handle) {
  return std::bit_cast<dom::element>(handle);
}

}  // namespace

struct JsonDocument::State {
  dom::document document;
  dom::element root;
};

JsonDocument::JsonDocument(std::string_view text) : state_(std::make_unique<State>()) {
  dom::parser parser;
  simdjson::error_code error = parser.allocate(text.size(), max_json_depth);
  if (error == simdjson::SUCCESS) {
    error = parser.parse_into_document(state_->document, text.data(), text.size()).get(state_->root);
  }
  if (error == simdjson::SUCCESS) return;
  // The library's message starts with the name of a constant, and may go on for several sentences.
  std::string_view reason = simdjson::error_message(error);
  reason = trim(reason.substr(reason.find(':') + 1));
  bad_input("the JSON is not valid (", reason.substr(0, reason.find(". ")), ")");
}

JsonDocument::~JsonDocument() = default;

Json JsonDocument::root() const { return {std::bit_cast<Json::Handle>(state_->root), ""}; }

void Json::refuse(std::string_view expected) const {
  bad_input(key_.empty() ? "the JSON" : quote(key_), " must be ", expected, ", not ", quote(dump()));
}

bool Json::is_null() const { return element_of(handle_).is_null(); }
bool Json::is_bool() const { return element_of(handle_).is_bool(); }
bool Json::is_text() const { return element_of(handle_).is_string(); }
bool Json::is_array() const { return element_of(handle_).is_array(); }
bool Json::is_object() const { return element_of(handle_).is_object(); }
std::string Json::dump() const { return simdjson::minify(element_of(handle_)); }

bool Json::as_bool() const {
  bool value = false;
  if (element_of(handle_).get(value) != simdjson::SUCCESS) refuse("true or false");
  return value;
}

std::int64_t Json::as_long() const {
  std::int64_t value = 0;
  if (element_of(handle_).get(value) != simdjson::SUCCESS) refuse("an integer");
  return value;
}

int Json::as_int() const {
  const std::int64_t value = as_long();
  if (!std::in_range<int>(value)) refuse("a 32-bit integer");
  return static_cast<int>(value);
}

std::string_view Json::as_text() const {
  std::string_view value;
  if (element_of(handle_).get(value) != simdjson::SUCCESS) refuse("a string");
  return value;
}

std::vector<Json> Json::items() const {
  dom::array array;
  if (element_of(handle_).get(array) != simdjson::SUCCESS) refuse("an array");
  std::vector<Json> result;
  result.reserve(array.size());
  for (const dom::element item : array) result.push_back({std::bit_cast<Handle>(item), key_});
  return result;
}

std::vector<Json> Json::members() const {
  dom::object object;
  if (element_of(handle_).get(object) != simdjson::SUCCESS) refuse("an object");
  std::vector<Json> result;
  result.reserve(object.size());
  for (const dom::key_value_pair pair : object)
    result.push_back({std::bit_cast<Handle>(pair.value), pair.key});
  return result;
}

std::optional<Json> Json::find(std::string_view key) const {
  dom::object object;
  if (element_of(handle_).get(object) != simdjson::SUCCESS) refuse("an object");
  for (const dom::key_value_pair pair : object) {
    if (pair.key == key && !pair.value.is_null()) return Json(std::bit_cast<Handle>(pair.value), pair.key);
  }
  return std::nullopt;
}

Json Json::at(std::string_view key) const {
  const std::optional<Json> member = find(key);
  if (!member) bad_input(quote(key), " is missing", key_.empty() ? "" : " from " + quote(key_));
  return *member;
}

std::optional<int> Json::find_int(std::string_view key) const { return find(key).transform(&Json::as_int); }

std::optional<std::int64_t> Json::find_long(std::string_view key) const {
  return find(key).transform(&Json::as_long);
}

std::optional<std::string> Json::find_text(std::string_view key) const {
  return std::optional<std::string>(find(key).transform(&Json::as_text));
}

std::vector<Json> Json::items_of(std::string_view key) const {
  const std::optional<Json> member = find(key);
  return member ? member->items() : std::vector<Json>();
}

std::vector<Json> Json::members_of(std::string_view key) const {
  const std::optional<Json> member = find(key);
  return member ? member->members() : std::vector<Json>();
}

JsonWriter& JsonWriter::raw(std::string_view json) {
  if (!out_.empty() && out_.back() != '{' && out_.back() != '[' && out_.back() != ':') out_ += ',';
  out_ += json;
  return *this;
}

JsonWriter& JsonWriter::number(std::int64_t value) {
  raw("");
  detail::append_text(out_, value);
  return *this;
}

JsonWriter& JsonWriter::text(std::string_view value) {
  raw("\"");
  const auto needs_escape = [](unsigned char c) { return c < 0x20 || c == '"' || c == '\\'; };
  bool is_plain = true;
  for (const unsigned char c : value) is_plain &= c < 0x80 && !needs_escape(c);
  if (is_plain) {
    out_ += value;
    return close('"');
  }
  if (!is_utf8(value)) bad_input(quote(value), " is not valid UTF-8");
  for (const char c : value) {
    if (!needs_escape(c)) {
      out_ += c;
    } else {
      out_ += c == '"' || c == '\\' ? cat('\\', c) : "\\u00" + to_hex({&c, 1});
    }
  }
  return close('"');
}

}  // namespace calve::codec
