#include "ingest/pipeline/lookups.h"

#include <arrow/array/array_primitive.h>
#include <arrow/array/concatenate.h>
#include <arrow/array/util.h>
#include <arrow/compute/cast.h>
#include <arrow/record_batch.h>

#include <algorithm>

#include "base/text.h"
#include "calve/units.h"
#include "data/conform.h"
#include "ingest/pipeline/file_listing.h"
#include "ingest/pipeline/key_map.h"
#include "input/events.h"
#include "table/scan.h"

namespace calve::ingest {

struct Lookups::Dimension {
  const LookupConfig& config;
  Setting where;
  /// What is read: the dimension's names, with the types of the table's columns.
  Schema schema;
  struct Pair {
    int field_id = 0;  ///< In the table.
    int index = 0;     ///< In `schema`.
  };
  std::vector<Pair> join_on;
  std::vector<Pair> outputs;

  std::optional<commit::OpenTable> table;
  std::string version;  ///< Of what was loaded.
  std::vector<data::Column> columns;
  KeyMap keys;
  std::int64_t memory_bytes = 0;

  Pair bind(const LookupColumn& column, const Schema& target) {
    const Field& field = find_column(target, column.column.text(), column.column);
    const auto same = std::ranges::find(schema.fields, column.dimension_column, &Field::name);
    const auto index = static_cast<int>(same - schema.fields.begin());
    if (same == schema.fields.end()) {
      schema.fields.push_back({.name = column.dimension_column, .type = field.type});
    } else if (to_string(same->type) != to_string(field.type)) {
      column.column.refuse(
          cat(quote(column.dimension_column), " is used for two columns of different types"));
    }
    return {.field_id = field.id, .index = index};
  }

  /// Batches whose first columns are those of `schema`.
  void replace_rows(data::BatchStream& batches, std::int64_t limit_bytes) {
    columns.clear();
    keys = {};
    memory_bytes = 0;
    std::vector<arrow::ArrayVector> chunks;
    for (const Field& field : schema.fields)
      chunks.push_back({data::unwrap(arrow::MakeEmptyArray(data::to_arrow(field.type)))});
    while (const data::Batch batch = batches()) {
      for (int i = 0; i < std::ssize(chunks); ++i) chunks[i].push_back(batch->column(i));
      memory_bytes += data::retained_bytes(*batch);
      if (memory_bytes > limit_bytes) {
        bad_input("the dimension takes more than ", format_bytes(limit_bytes),
                  ", a quarter of the pipeline's memory; raise 'memory'");
      }
    }
    for (arrow::ArrayVector& column : chunks)
      columns.push_back(data::unwrap(arrow::Concatenate(std::exchange(column, {}))));
    std::vector<data::Column> key_columns;
    for (const Pair& pair : join_on) key_columns.push_back(columns[pair.index]);
    refuse_ambiguity(static_cast<const arrow::Int64Array&>(*keys.add(key_columns)));
    memory_bytes += keys.memory_bytes();
  }

  void refuse_ambiguity(const arrow::Int64Array& first_rows) const {
    for (std::int64_t row = 0; row < first_rows.length(); ++row) {
      const std::int64_t first = first_rows.Value(row);
      if (first_rows.IsNull(row) || first == row) continue;
      for (const Pair& output : outputs) {
        const arrow::Array& values = *columns[output.index];
        if (values.RangeEquals(row, row + 1, first, values, arrow::EqualOptions().nans_equal(true))) continue;
        std::vector<std::string> key;
        for (const Pair& pair : join_on) {
          const Field& field = schema.fields[pair.index];
          key.push_back(cat(printable(field.name), " = ",
                            quote(to_text(data::value_at(*columns[pair.index], row), field.type))));
        }
        bad_input("the dimension has two rows for ", join(key, " and "), " that differ in ",
                  quote(schema.fields[output.index].name), "; keep one, or join on more columns");
      }
    }
  }

  /// `row_columns` are those of `target`. The outputs are stored in it, and appended to `results`.
  void join_to(const Schema& target, std::vector<data::Column>& row_columns,
               std::vector<data::Column>& results) const {
    std::vector<data::Column> key_columns;
    for (const Pair& pair : join_on) {
      const std::optional<FieldPath> path = find_path(target, pair.field_id);
      if (!path) where.refuse("a column that the lookup joins on has been dropped from the table");
      key_columns.push_back(row_columns[path->positions.front()]);
    }
    const data::Column matches = keys.find(key_columns);
    for (const Pair& output : outputs) {
      data::Column values = data::take(columns[output.index], matches);
      if (const std::optional<FieldPath> path = find_path(target, output.field_id)) {
        // The table's column may have been widened, and nested types carry its ids.
        const std::shared_ptr<arrow::DataType> type = data::to_arrow(path->field().type);
        if (!values->type()->Equals(*type, true)) values = data::unwrap(arrow::compute::Cast(*values, type));
        row_columns[path->positions.front()] = values;
      }
      results.push_back(std::move(values));
    }
  }
};

Lookups::Lookups(const PipelineConfig& config, const Schema& table, catalog::CatalogPtr catalog,
                 storage::StoragePtr storage, Resources resources)
    : catalog_(std::move(catalog)), storage_(std::move(storage)), resources_(std::move(resources)) {
  // A dimension may well have more columns than the lookup takes.
  resources_.warn = [](std::string_view /*message*/) {};
  const std::vector<Setting> settings = config.top["lookups"].items();
  std::vector<int> filled;
  for (const LookupConfig& lookup : config.lookups) {
    Dimension dimension{.config = lookup, .where = settings[dimensions_.size()]};
    for (const LookupColumn& column : lookup.join_on) {
      dimension.join_on.push_back(dimension.bind(column, table));
      const Type& type = dimension.schema.fields[dimension.join_on.back().index].type;
      if (is_nested(type) || is_floating(type) || type.id == TypeId::unknown) {
        column.column.refuse(cat("cannot join on a column of type ", to_string(type)));
      }
      filled.push_back(dimension.join_on.back().field_id);
    }
    for (const LookupColumn& column : lookup.columns) {
      dimension.outputs.push_back(dimension.bind(column, table));
      const int id = dimension.outputs.back().field_id;
      if (std::ranges::find(filled, id) != filled.end()) {
        column.column.refuse(cat(quote(column.column.text()),
                                 " is already filled or joined on, here or by an earlier lookup"));
      }
      filled.push_back(id);
    }
    int last_id = 0;
    assign_fresh_ids(dimension.schema.fields, last_id);
    dimensions_.push_back(std::move(dimension));
  }
  refresh();
}

Lookups::~Lookups() = default;

void Lookups::load_files(Dimension& dimension) {
  const FileSourceConfig& source = dimension.config.files;
  std::vector<SourceFile> files = list_files(*storage_, source.path);
  std::erase_if(files, [&](const SourceFile& file) { return is_unfinished(file, source.path); });
  if (files.empty()) bad_input("there is no file with rows at ", quote(source.path));
  std::string version;
  for (const SourceFile& file : files)
    version += cat(file.name, '\0', file.info.size_bytes, '\0', file.info.modified_ms, '\0');
  if (version == dimension.version) return;

  const input::EventOptions options{
      .read = source.read, .schema = dimension.schema, .unknown_field = input::UnknownField::ignore};
  data::BatchStream batches = [&, next = files.begin(),
                               stream = data::BatchStream()]() mutable -> data::Batch {
    for (;; ++next) {
      if (data::Batch batch = stream ? stream() : nullptr) return batch;
      if (next == files.end()) return nullptr;
      stream = data::read_ahead(input::read_events(next->info, next->root(), options, storage_, resources_),
                                resources_.share(0.05));
    }
  };
  dimension.replace_rows(batches, resources_.memory_bytes / 4);
  // A column that the files lack reads as nulls, which must not hide a misspelt name.
  for (std::size_t i = 0; i < dimension.columns.size(); ++i) {
    const arrow::Array& column = *dimension.columns[i];
    if (column.length() == 0 || column.null_count() < column.length()) continue;
    const Schema found = input::open_files({{source.path}, source.read}, storage_, resources_)
                             ->infer_schema(newest_format_version);
    std::ignore = resolve(found, {dimension.schema.fields[i].name});
  }
  dimension.version = std::move(version);
}

void Lookups::load_table(Dimension& dimension) {
  if (dimension.table) {
    dimension.table->refresh();
  } else {
    dimension.table = commit::OpenTable::load(catalog_, *dimension.config.table);
  }
  const plan::TableView view = dimension.table->view();
  ScanOptions options{.ref = dimension.config.ref};
  const Snapshot* snapshot = table::choose_snapshot(*view.metadata, options);
  const std::string version = snapshot == nullptr ? "empty" : cat(snapshot->id);
  if (version == dimension.version) return;

  for (const Field& field : dimension.schema.fields) options.select.push_back(join_name({field.name}));
  options.run = {.memory_bytes = resources_.memory_bytes / 4, .threads = resources_.pool->threads()};
  data::BatchStream batches = [&, scan = table::scan(view, options),
                               rows = std::int64_t{0}]() mutable -> data::Batch {
    const data::Batch batch = scan.batches();
    if (!batch) return nullptr;
    return data::conform(batch, dimension.schema, dimension.table->name(),
                         std::exchange(rows, rows + batch->num_rows()));
  };
  dimension.replace_rows(batches, resources_.memory_bytes / 4);
  dimension.version = version;
}

void Lookups::refresh() {
  for (Dimension& dimension : dimensions_) {
    dimension.where.blame([&] { dimension.config.table ? load_table(dimension) : load_files(dimension); });
  }
}

std::vector<Enrichment> Lookups::enrichments() const {
  if (dimensions_.empty()) return {};
  Enrichment all;
  for (const Dimension& dimension : dimensions_) {
    for (const Dimension::Pair& output : dimension.outputs) all.field_ids.push_back(output.field_id);
  }
  all.compute = [this](const Schema& schema, const data::Batch& rows) {
    std::vector<data::Column> row_columns = rows->columns();
    std::vector<data::Column> results;
    for (const Dimension& dimension : dimensions_) dimension.join_to(schema, row_columns, results);
    return results;
  };
  return {all};
}

std::int64_t Lookups::memory_bytes() const {
  std::int64_t bytes = 0;
  for (const Dimension& dimension : dimensions_) bytes += dimension.memory_bytes;
  return bytes;
}

}  // namespace calve::ingest
