#include "input/json/debezium.h"

#include <algorithm>

#include "base/text.h"
#include "input/json/connect_schema.h"
#include "input/json/tokens.h"

namespace calve::input {
namespace {

/// The parts of an event as JSON text; empty where they are absent or null.
struct Envelope {
  std::string_view schema;
  std::string_view before;
  std::string_view after;
  std::string_view op;
  bool is_tombstone = false;
};

void read_parts(ondemand::object object, bool is_outermost, Envelope& envelope) {
  for (ondemand::field field : object) {
    const std::string_view key = field.escaped_key();
    ondemand::value value = field.value();
    const std::string_view token = token_of(value);
    std::string_view* part = key == "after"    ? &envelope.after
                             : key == "before" ? &envelope.before
                             : key == "schema" ? &envelope.schema
                                               : nullptr;
    if (part != nullptr && token != "null") *part = without_end_blanks(value.raw_json());
    if (key == "op" && token.starts_with('"')) envelope.op = string_of(value, token);
    if (key == "payload" && is_outermost) {
      envelope.is_tombstone = token == "null";
      if (!envelope.is_tombstone) read_parts(value.get_object(), false, envelope);
    }
  }
}

Envelope open_envelope(ondemand::parser& parser, std::string_view record) {
  if (record == "null") return {.is_tombstone = true};
  require_object(record);
  Envelope envelope;
  read_json(parser, record,
            [&](ondemand::document& document) { read_parts(document.get_object(), true, envelope); });
  return envelope;
}

/// `declared` is null for an event without a schema.
void set_wire_types(ColumnBuilder& parent, const std::vector<DeclaredField>* declared) {
  static const DeclaredField undeclared{.wire = {WireType::Kind::undeclared}};
  for (ColumnBuilder& column : parent.children()) {
    const DeclaredField* field = &undeclared;
    if (declared != nullptr) {
      const auto found = std::ranges::find_if(*declared, [&](const DeclaredField& other) {
        return equals_ignoring_case(other.name, column.field().name);
      });
      if (found != declared->end()) field = &*found;
    }
    column.hints.wire = field->wire;
    set_wire_types(column, field == &undeclared ? nullptr : &field->children);
  }
}

void declare_types(Shape& parent, const std::vector<DeclaredField>& declared) {
  for (const DeclaredField& field : declared) {
    const bool is_element = declared.size() == 1 && field.name == "element" && parent.members.empty();
    if (is_element) parent.element.resize(1);
    Shape& shape = is_element ? parent.element[0] : parent.member(field.name);
    if (field.type.id != TypeId::unknown) shape.declared = field.type;
    declare_types(shape, field.children);
  }
}

}  // namespace

class ChangeReader::State {
 public:
  State(RowBuilder& rows, JsonReader& reader)
      : rows_(rows), reader_(reader), has_placeholders_(rows.block().text.contains(placeholder)) {
    set_wire_types(rows_.root(), nullptr);
  }

  void put_change(std::string_view record) {
    const Envelope event = open_envelope(parser_, record);
    // A message is something that the database logged beside its rows.
    if (event.is_tombstone || event.op == "m") return;
    if (event.schema != schema_) use_schema(event.schema);
    if (event.op == "d") return put_delete(event.before);
    if (event.op == "t") {
      // Dead letters are no place for it: the table would keep rows that the source has lost.
      refuse_record(rows_.target().name, rows_.block().line_of(record.data()),
                    {"",
                     "the source table was truncated, which a pipeline cannot apply; take the events up to "
                     "this one out of the file, and empty the table with calve delete --where true"});
    }
    if (event.op != "c" && event.op != "u" && event.op != "r") {
      throw BadValue{
          "", event.op.empty()
                  ? "it is not a Debezium event, as it has no 'op'; for plain rows, use the format json"
                  : cat("the op ", quote(event.op), " is not one of c, r, u and d")};
    }
    if (event.after.empty())
      throw BadValue{"", cat("an event with the op ", quote(event.op), " needs 'after'")};
    if (has_placeholders_ && event.after.contains(placeholder)) {
      throw BadValue{"",
                     "Debezium left out a large value that did not change; set the source table's "
                     "REPLICA IDENTITY to FULL"};
    }
    put_upsert(event.op == "u" && !rows_.target().key_field_ids.empty() ? event.before : "", event.after);
  }

 private:
  static constexpr std::string_view placeholder = "\"__debezium_unavailable_value\"";

  void use_schema(std::string_view schema) {
    std::vector<DeclaredField> declared;
    if (!schema.empty()) declared = parse_connect_schema(schema);
    // A renamed column has the encoding of the field that it comes from.
    for (const auto& [id, path] : rows_.target().paths) {
      const auto source = std::ranges::find(declared, path.front(), &DeclaredField::name);
      if (source == declared.end() || path.size() > 1) continue;
      DeclaredField renamed = *source;
      renamed.name = find_field(rows_.target().schema, id)->name;
      declared.insert(declared.begin(), std::move(renamed));
    }
    set_wire_types(rows_.root(), schema.empty() ? nullptr : &declared);
    schema_ = schema;
  }

  void put_delete(std::string_view before) {
    if (before.empty()) throw BadValue{"", "a delete needs the key in 'before'"};
    reader_.put_record(rows_.next_row(), before);
    rows_.keep_remove();
  }

  void put_upsert(std::string_view before, std::string_view after) {
    const std::int64_t row = rows_.next_row();
    reader_.put_record(row, after);
    if (!before.empty()) {
      reader_.put_record(row + 1, before);
      if (rows_.has_key(row + 1) && !rows_.keys_agree()) {
        rows_.truncate(row);
        put_delete(before);
        reader_.put_record(row + 1, after);
      } else {
        rows_.root().clear(row + 1);
      }
    }
    rows_.keep_upsert();
  }

  RowBuilder& rows_;
  JsonReader& reader_;
  ondemand::parser parser_;
  std::string_view schema_;
  bool has_placeholders_;
};

ChangeReader::ChangeReader(RowBuilder& rows, JsonReader& reader)
    : state_(std::make_unique<State>(rows, reader)) {}
ChangeReader::~ChangeReader() = default;

void ChangeReader::put_change(std::string_view record) { state_->put_change(record); }

struct ChangeDescriber::State {
  JsonDescriber& describer;
  ondemand::parser parser;
  std::string_view schema;
};

ChangeDescriber::ChangeDescriber(JsonDescriber& describer) : state_(std::make_unique<State>(describer)) {}
ChangeDescriber::~ChangeDescriber() = default;

void ChangeDescriber::describe(Shape& shape, std::string_view record) {
  const Envelope event = open_envelope(state_->parser, record);
  if (!event.schema.empty() && event.schema != state_->schema) {
    declare_types(shape, parse_connect_schema(event.schema));
    state_->schema = event.schema;
  }
  const std::string_view row = event.after.empty() ? event.before : event.after;
  if (!row.empty()) state_->describer.describe(shape, row);
}

}  // namespace calve::input
