#include "input/json/debezium.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "input/json/connect_schema.h"
#include "input/json/envelope.h"

namespace calve::input {
namespace {

bool is_same(std::string_view a, std::string_view b) {
  return (a.data() == b.data() && a.size() == b.size()) || a == b;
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
  State(RowBuilder& rows, JsonReader& reader, bool is_encoded)
      : rows_(rows),
        reader_(reader),
        envelopes_([this](const char* at, const Envelope& so_far) { return read_early(at, so_far); }),
        has_placeholders_(::memmem(rows.block().text.data(), rows.block().text.size(), placeholder.data(),
                                   placeholder.size()) != nullptr) {
    if (is_encoded) set_wire_types(rows_.root(), nullptr);
  }

  Outcome put_change(std::string_view record) {
    early_row_ = {};
    const Envelope event = envelopes_.open(record);
    const bool has_row = event.op == "c" || event.op == "u" || event.op == "r";
    if (!early_row_.empty() && (!has_row || event.is_tombstone || !is_same(early_row_, event.after) ||
                                !is_same(event.schema, schema_))) {
      rows_.root().clear(rows_.next_row());
      early_row_ = {};
    }
    // A message is something that the database logged beside its rows.
    if (event.is_tombstone || event.op == "m") return Outcome::nothing;
    if (event.op == "t") return Outcome::truncation;
    if (!is_same(event.schema, schema_)) use_schema(event.schema);
    if (event.op == "d") {
      put_delete(event.before);
      return Outcome::remove;
    }
    if (!has_row) {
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
    return Outcome::upsert;
  }

 private:
  static constexpr std::string_view placeholder = "\"__debezium_unavailable_value\"";

  const char* read_early(const char* at, const Envelope& so_far) {
    if (!early_row_.empty() || !is_same(so_far.schema, schema_)) return nullptr;
    const char* end = reader_.try_record(rows_.next_row(), at);
    if (end != nullptr) early_row_ = {at, end};
    return end;
  }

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
    if (early_row_.empty()) reader_.put_record(row, after);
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
  EnvelopeOpener envelopes_;
  std::string_view schema_;
  std::string_view early_row_;  ///< What went into the next row before the rest of the event was seen.
  bool has_placeholders_;
};

ChangeReader::ChangeReader(RowBuilder& rows, JsonReader& reader, bool is_encoded)
    : state_(std::make_unique<State>(rows, reader, is_encoded)) {}
ChangeReader::~ChangeReader() = default;

ChangeReader::Outcome ChangeReader::put_change(std::string_view record) { return state_->put_change(record); }

struct ChangeDescriber::State {
  JsonDescriber& describer;
  EnvelopeOpener envelopes;
  std::string_view schema;
};

ChangeDescriber::ChangeDescriber(JsonDescriber& describer) : state_(std::make_unique<State>(describer)) {}
ChangeDescriber::~ChangeDescriber() = default;

void ChangeDescriber::describe(Shape& shape, std::string_view record) {
  const Envelope event = state_->envelopes.open(record);
  if (!event.schema.empty() && !is_same(event.schema, state_->schema)) {
    declare_types(shape, parse_connect_schema(event.schema));
    state_->schema = event.schema;
  }
  const std::string_view row = event.after.empty() ? event.before : event.after;
  if (!row.empty()) state_->describer.describe(shape, row);
}

}  // namespace calve::input
