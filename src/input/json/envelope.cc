#include "input/json/envelope.h"

#include "input/json/scan.h"
#include "input/json/tokens.h"

namespace calve::input {
namespace {

void take_part(std::string_view key, std::string_view json, Envelope& envelope) {
  if (json == "null") return;
  if (key == "after") envelope.after = json;
  if (key == "before") envelope.before = json;
  if (key == "schema") envelope.schema = json;
  if (key == "op") envelope.op = json.starts_with('"') ? json.substr(1, json.size() - 2) : json;
}

void read_parts(ondemand::object object, bool is_outermost, Envelope& envelope) {
  for (ondemand::field field : object) {
    const std::string_view key = key_of(field);
    if (key != "payload" || !is_outermost) {
      take_part(key, without_end_blanks(field.value().raw_json()), envelope);
    } else if (token_of(field.value()) == "null") {
      envelope.is_tombstone = true;
    } else {
      read_parts(field.value().get_object(), false, envelope);
    }
  }
}

}  // namespace

struct EnvelopeOpener::Parser : ondemand::parser {};

EnvelopeOpener::EnvelopeOpener(ReadAfter read_after)
    : read_after_(std::move(read_after)), parser_(std::make_unique<Parser>()) {}
EnvelopeOpener::~EnvelopeOpener() = default;

const char* EnvelopeOpener::scan(const char* at, const char* end, bool is_outermost, Envelope& envelope) {
  if (*at++ != '{') return nullptr;
  do {
    const char* name = skip_spaces(at);
    const char* name_end = *name++ == '"' ? plain_string_end(name) : nullptr;
    if (name_end == nullptr || name_end[1] != ':') return nullptr;
    const std::string_view key(name, name_end);
    const char* value = skip_spaces(name_end + 2);
    if (key == "payload" && is_outermost) {
      at = scan(value, end, false, envelope);
    } else if (key == "schema" && last_schema_.starts_with('{') &&
               std::string_view(value, end).starts_with(last_schema_)) {
      // It is most of an event, and nearly always the same.
      envelope.schema = last_schema_;
      at = value + last_schema_.size();
    } else {
      at = key == "after" && read_after_ ? read_after_(value, envelope) : nullptr;
      if (at == nullptr) at = plain_value_end(value);
      if (at != nullptr) take_part(key, {value, at}, envelope);
    }
    if (at == nullptr || at >= end) return nullptr;
  } while (*at++ == ',');
  return at[-1] == '}' ? at : nullptr;
}

Envelope EnvelopeOpener::open(std::string_view record) {
  if (record == "null") return {.is_tombstone = true};
  Envelope envelope;
  const char* end = record.data() + record.size();
  if (scan(record.data(), end, true, envelope) != end) {
    require_object(record);
    envelope = {};
    read_json(*parser_, record,
              [&](ondemand::document& document) { read_parts(document.get_object(), true, envelope); });
  }
  if (!envelope.schema.empty()) last_schema_ = envelope.schema;
  return envelope;
}

}  // namespace calve::input
