#include "ingest/marked_deletes.h"

#include <arrow/array/array_primitive.h>
#include <arrow/record_batch.h>

#include "base/error.h"
#include "input/events.h"

namespace calve::ingest {
namespace {

using input::EventKind;

/// The batch's last column is the marks. `required` are the columns that only a delete may leave null.
data::Batch to_events(const arrow::RecordBatch& batch, const std::shared_ptr<arrow::Schema>& events,
                      const std::vector<int>& required) {
  const arrow::BooleanArray marks(batch.column_data().back());
  std::vector<EventKind> kinds(batch.num_rows());
  for (std::int64_t row = 0; row < batch.num_rows(); ++row)
    kinds[row] = marks.IsValid(row) && marks.Value(row) ? EventKind::remove : EventKind::upsert;
  for (const int index : required) {
    const data::Column column = batch.column(index);
    if (column->null_count() == 0) continue;
    for (std::int64_t row = 0; row < batch.num_rows(); ++row) {
      if (kinds[row] == EventKind::upsert && column->IsNull(row)) {
        bad_input("the input has no value for the required column ", quote(batch.column_name(index)),
                  " in a row that is not marked as ", quote(deleted_column));
      }
    }
  }
  arrow::ArrayDataVector columns = batch.column_data();
  columns.back() = arrow::ArrayData::Make(arrow::int8(), batch.num_rows(),
                                          {nullptr, arrow::Buffer::FromVector(std::move(kinds))}, 0);
  return arrow::RecordBatch::Make(events, batch.num_rows(), std::move(columns));
}

class MarkedDeletes final : public input::Source {
 public:
  MarkedDeletes(std::unique_ptr<input::Source> rows, std::vector<std::string> key)
      : rows_(std::move(rows)), key_(std::move(key)) {}

  Schema infer_schema(int format_version) override {
    Schema schema = rows_->infer_schema(format_version);
    std::erase_if(schema.fields, [](const Field& field) { return field.name == deleted_column; });
    return schema;
  }

  data::Splits read(const Schema& schema) override {
    if (find_name(schema.fields, deleted_column)) return rows_->read(schema);
    std::vector<int> key_ids;
    for (const std::string& name : key_) key_ids.push_back(resolve_dotted(schema, name).field().id);
    const Schema key = columns_holding(schema, key_.empty() ? schema.identifier_field_ids : key_ids);
    Schema marked{.fields = schema.fields};
    std::vector<int> required;
    for (int i = 0; i < std::ssize(marked.fields); ++i) {
      Field& field = marked.fields[i];
      if (find_field(key, field.id) == nullptr && std::exchange(field.required, false)) required.push_back(i);
    }
    marked.fields.push_back(
        {.id = highest_field_id(schema) + 1, .name = deleted_column, .type = primitive(TypeId::boolean)});
    const auto events = data::unwrap(data::to_arrow(schema)->AddField(
        static_cast<int>(schema.fields.size()), arrow::field(deleted_column, arrow::int8())));
    return data::map_batches(rows_->read(marked), [events, required](const data::Batch& batch) {
      return to_events(*batch, events, required);
    });
  }

 private:
  std::unique_ptr<input::Source> rows_;
  std::vector<std::string> key_;
};

}  // namespace

std::unique_ptr<input::Source> with_marked_deletes(std::unique_ptr<input::Source> rows,
                                                   std::vector<std::string> key) {
  return std::make_unique<MarkedDeletes>(std::move(rows), std::move(key));
}

}  // namespace calve::ingest
