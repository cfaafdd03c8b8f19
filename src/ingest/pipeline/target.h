// The table that a pipeline writes: creating it, and following its schema.
#pragma once

#include <memory>
#include <mutex>
#include <string>

#include "commit/open_table.h"
#include "ingest/pipeline/config.h"

namespace calve::ingest {

/// A missing table comes back staged, in its transaction, so that the pipeline can be checked against
/// it before it exists.
[[nodiscard]] commit::OpenTable open_target(const PipelineConfig& config, const catalog::CatalogPtr& catalog,
                                            const storage::StoragePtr& storage, const Resources& resources);

/// Sentences for the user: how much history the table keeps, and how much of it there is now.
[[nodiscard]] std::string describe_retention(const TableMetadata& table);
[[nodiscard]] std::string describe_history(const TableMetadata& table, std::string_view branch);

/// Gives the decoding thread the table's newest schema, while another thread commits. Thread-safe.
class SchemaWatch {
 public:
  SchemaWatch(catalog::CatalogPtr catalog, catalog::TableName name, const commit::OpenTable& table);

  /// Spares `current` from reading metadata that this process wrote.
  void note(const commit::OpenTable& table);
  /// Asks the catalog. The pointer stays the same while the schema does.
  [[nodiscard]] std::shared_ptr<const Schema> current();
  [[nodiscard]] int format_version();
  /// Commits the fields that the table lacks.
  void add_fields(const Schema& incoming);

 private:
  catalog::CatalogPtr catalog_;
  catalog::TableName name_;
  std::mutex mutex_;
  catalog::LoadedTable known_;
  std::shared_ptr<const Schema> schema_;
};

}  // namespace calve::ingest
