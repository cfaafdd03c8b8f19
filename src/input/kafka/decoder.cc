#include "input/kafka/decoder.h"

#include <algorithm>
#include <deque>

#include "base/error.h"
#include "base/text.h"
#include "input/json/debezium.h"
#include "input/text/byte_search.h"

namespace calve::input::kafka {
namespace {

Block block_of(const Messages& all, std::span<const Message> messages) {
  const auto has_value = [](const Message& message) { return message.value.size >= 0; };
  const auto first = std::ranges::find_if(messages, has_value);
  if (first == messages.end()) return {.text = ""};
  const Message::Bytes last = std::ranges::find_last_if(messages, has_value).front().value;
  return {.text = {all.values.data() + first->value.begin, all.values.data() + last.begin + last.size},
          .lines = std::ssize(messages)};
}

/// The messages' values as JSON. For Avro it has respelt them.
class Texts {
 public:
  struct Respelt {
    Message::Bytes json;
    bool is_change = false;
    std::string problem;
  };

  Texts(const Messages& all, std::span<const Message> messages, const Format& format)
      : all_(all), messages_(messages), format_(format) {
    if (!format.registry) return;
    for (const Message& message : messages) {
      const std::optional<std::string_view> value = all.value(message);
      respelt_.push_back(value ? respell(*value, text_) : Respelt{});
      text_ += '\n';
    }
    text_.append(text_padding, '\0');
  }

  [[nodiscard]] Block block() const {
    if (!format_.registry) return block_of(all_, messages_);
    return {.text = {text_.data(), text_.size() - text_padding}, .lines = std::ssize(messages_)};
  }

  [[nodiscard]] bool is_change(std::size_t index) const {
    return format_.is_debezium || (format_.registry && respelt_[index].is_change);
  }

  /// Nothing for a tombstone. Throws `BadValue`.
  [[nodiscard]] std::optional<std::string_view> value(std::size_t index) const {
    if (format_.registry && !respelt_[index].problem.empty()) throw BadValue{"", respelt_[index].problem};
    const std::optional<std::string_view> text =
        format_.registry ? Messages::part(text_, respelt_[index].json) : all_.value(messages_[index]);
    if (!text) return std::nullopt;
    if (text->starts_with('{') && text->ends_with('}')) return text;
    if (wire_schema_id(*text)) {
      throw BadValue{"",
                     "it is not JSON, and starts as Confluent's wire format does; for Avro, set 'format' and "
                     "'schema-registry'"};
    }
    return trim(*text) == "null" ? std::nullopt : std::optional(trim(*text));
  }

  /// Nothing unless the key is Avro. It lasts until the next call.
  [[nodiscard]] std::optional<std::string_view> avro_key(const Message& message) {
    const std::optional<std::string_view> key = all_.key(message);
    if (!format_.registry || !key || wire_schema_id(*key).value_or(0) == 0) return std::nullopt;
    key_.clear();
    const Respelt respelt = respell(*key, key_);
    return respelt.problem.empty() ? Messages::part(key_, respelt.json) : std::nullopt;
  }

 private:
  Respelt respell(std::string_view bytes, std::string& out) {
    const std::optional<std::int64_t> id = wire_schema_id(bytes);
    if (!id)
      return {.problem =
                  "it is not in Confluent's wire format, which starts with a zero byte and a schema's id"};
    auto entry = schemas_.find(*id);
    if (entry == schemas_.end()) entry = schemas_.emplace(*id, format_.registry->find(*id)).first;
    const WriterSchema* schema = entry->second.schema.get();
    if (schema == nullptr) return {.problem = entry->second.problem};
    const std::size_t begin = out.size();
    try {
      schema->append_json(out, bytes.substr(wire_header_bytes));
    } catch (const Error& error) {
      out.resize(begin);
      return {.problem = cat("it does not follow schema ", *id, ": ", error.what())};
    }
    return {.json = {begin, static_cast<std::int64_t>(out.size() - begin)}, .is_change = schema->is_change()};
  }

  const Messages& all_;
  std::span<const Message> messages_;
  const Format& format_;
  std::map<std::int64_t, Registry::Entry> schemas_;
  std::vector<Respelt> respelt_;
  std::string text_;
  std::string key_;
};

class Decoder {
 public:
  Decoder(const Messages& all, std::span<const Message> messages, const Format& format,
          const TargetPtr& target, const MetadataPaths& metadata)
      : all_(all),
        messages_(messages),
        format_(format),
        texts_(all, messages, format),
        rows_(target, format.spelling, texts_.block()),
        reader_(rows_),
        metadata_(metadata, rows_, reader_),
        has_key_in_metadata_(
            std::ranges::all_of(target->key_field_ids, [&](int id) { return metadata.contains(id); })) {
    if (format.is_debezium || format.registry) changes_.emplace(rows_, reader_, !format.registry);
    if (metadata.empty()) return;
    rows_.before_keeping = [this, needs_key = metadata_.needs_key()](std::int64_t row) {
      metadata_.put(row, all_, *message_, needs_key ? texts_.avro_key(*message_) : std::nullopt);
    };
  }

  Decoded run() {
    out_.origins.reserve(messages_.size());
    for (std::size_t index = 0; index < messages_.size() && out_.truncation == nullptr; ++index) {
      message_ = &messages_[index];
      if (message_->is_gap) continue;
      const std::int64_t row = rows_.next_row();
      try {
        put_message(index);
      } catch (BadValue& error) {
        rows_.truncate(row);
        out_.rejected.push_back({message_, std::move(error)});
      }
      for (std::int64_t kept = rows_.next_row() - row; kept > 0; --kept) out_.origins.push_back(message_);
      if (rows_.is_full()) out_.batches.push_back(rows_.finish());
    }
    if (data::Batch rest = rows_.finish()) out_.batches.push_back(std::move(rest));
    return std::move(out_);
  }

 private:
  void put_message(std::size_t index) {
    const std::optional<std::string_view> value = texts_.value(index);
    if (!value) return put_tombstone();
    if (!texts_.is_change(index)) {
      reader_.put_record(rows_.next_row(), *value);
      return rows_.keep_upsert();
    }
    const ChangeReader::Outcome outcome = changes_->put_change(*value);
    if (outcome == ChangeReader::Outcome::truncation) out_.truncation = message_;
    last_delete_ = outcome == ChangeReader::Outcome::remove ? message_ : nullptr;
  }

  /// A copy that the parsers may read beyond, and that outlives what they remember of it.
  std::string_view keep(std::string text) {
    const std::size_t size = text.size();
    return {kept_.emplace_back(std::move(text.append(1, '\n').append(text_padding, '\0'))).data(), size};
  }

  void put_tombstone() {
    if (rows_.target().key_field_ids.empty()) {
      return rows_.target().warn("tombstones are passed over, since the pipeline has no key");
    }
    // Debezium follows each delete with one. Compaction may leave the tombstone alone, and then it counts.
    const Message* deleted = std::exchange(last_delete_, nullptr);
    if (deleted != nullptr && deleted->place == message_->place && all_.key(*deleted) == all_.key(*message_))
      return;
    const std::int64_t row = rows_.next_row();
    try {
      put_removal();
    } catch (const BadValue& error) {
      if (!format_.is_debezium) {
        throw BadValue{error.column, cat("a tombstone's key must tell the row: ", error.cause)};
      }
      rows_.truncate(row);
      rows_.target().warn("tombstones are passed over, since the messages' keys do not hold the table's key");
    }
  }

  void put_removal() {
    if (has_key_in_metadata_) return rows_.keep_remove();
    const std::string_view key = trim(texts_.avro_key(*message_).value_or(all_.key(*message_).value_or("")));
    if (!key.starts_with('{') || !is_utf8(key)) {
      throw BadValue{"", cat(quote(key),
                             " is no record of the key's columns; if it is the key's value, say so, as in "
                             "'columns: {id: ",
                             metadata_name, ".key}'")};
    }
    constexpr std::string_view start = R"({"schema":{)";
    const std::size_t payload = key.find(R"(},"payload":)");
    if (!key.starts_with(start) || payload == std::string_view::npos) {
      reader_.put_record(rows_.next_row(), keep(cat(key)));
      return rows_.keep_remove();
    }
    // A key with its own schema becomes the delete that it stands for, so that the schema is heeded.
    if (!changes_) changes_.emplace(rows_, reader_, false);
    changes_->put_change(keep(cat(R"({"schema":{"fields":[{"field":"after",)",
                                  key.substr(start.size(), payload - start.size()),
                                  R"(}]},"op":"d","before")", key.substr(key.find(':', payload)))));
  }

  const Messages& all_;
  std::span<const Message> messages_;
  const Format& format_;
  Texts texts_;
  RowBuilder rows_;
  JsonReader reader_;
  MetadataReader metadata_;
  std::optional<ChangeReader> changes_;
  bool has_key_in_metadata_;
  const Message* message_ = nullptr;
  const Message* last_delete_ = nullptr;
  std::deque<std::string> kept_;
  Decoded out_;
};

std::vector<Field> describe_avro(const Messages& all, std::span<const Message> messages, Registry& registry) {
  std::map<std::int64_t, Registry::Entry, std::greater<>> newest_first;
  for (const Message& message : messages) {
    const std::optional<std::int64_t> id = wire_schema_id(all.value(message).value_or(""));
    if (id && !newest_first.contains(*id)) newest_first[*id] = registry.find(*id);
  }
  std::vector<Field> fields;
  for (const auto& [id, entry] : newest_first) {
    if (!entry.schema) continue;
    for (const Field& field : entry.schema->fields().fields) {
      if (!find_name(fields, field.name)) fields.push_back(field);
    }
  }
  return fields;
}

}  // namespace

Decoded decode(const Messages& all, std::span<const Message> messages, const Format& format,
               const TargetPtr& target, const MetadataPaths& metadata) {
  return Decoder(all, messages, format, target, metadata).run();
}

std::vector<Field> describe(const Messages& all, std::span<const Message> messages, const Format& format,
                            const std::vector<Field>& known, int format_version) {
  if (format.registry) return describe_avro(all, messages, *format.registry);
  const Texts texts(all, messages, format);
  Block block = texts.block();
  const std::string name = "a message";
  Observer observer(format.spelling, block, name);
  JsonDescriber plain(observer);
  ChangeDescriber changes(plain);
  Shape shape;
  for (std::size_t index = 0; index < messages.size(); ++index) {
    try {
      const std::optional<std::string_view> value = texts.value(index);
      if (value) format.is_debezium ? changes.describe(shape, *value) : plain.describe(shape, *value);
    } catch (const BadValue&) {
      continue;  // Decoding will reject it.
    }
  }
  return infer_fields(shape, known,
                      {format_version, static_cast<bool>(format.spelling.zone), [](std::string_view) {}});
}

}  // namespace calve::input::kafka
