#include "input/events.h"

#include <mutex>
#include <set>

#include "base/error.h"
#include "input/inference.h"

namespace calve::input {
namespace {

FileRef refer_to(const storage::FileInfo& file, std::string_view root) {
  return {file.path, file.size_bytes, folder_values(file.path, root)};
}

/// Thread-safe.
std::function<void(const std::string&)> warn_once_each(std::function<void(std::string_view)> warn) {
  struct Warned {
    std::mutex mutex;
    std::set<std::string> names;
  };
  return [warn = std::move(warn), warned = std::make_shared<Warned>()](const std::string& name) {
    constexpr std::size_t most = 100;
    const std::scoped_lock lock(warned->mutex);
    if (warned->names.size() >= most || !warned->names.insert(name).second) return;
    warn(cat("the source's field ", quote(name), " is not in the table, and is ignored"));
  };
}

}  // namespace

data::Splits read_events(const storage::FileInfo& file, std::string_view root, const EventOptions& options,
                         storage::StoragePtr storage, const Resources& resources) {
  Target target{.schema = options.schema,
                .is_events = true,
                .key_field_ids = options.key_field_ids,
                .paths = options.paths,
                .on_bad_record = options.on_bad_record};
  if (options.unknown_field == UnknownField::ignore) target.on_unknown = warn_once_each(resources.warn);
  return read_input(refer_to(file, root), Reading(options.read, std::move(storage), resources),
                    std::move(target));
}

Schema infer_event_schema(const storage::FileInfo& file, std::string_view root, const ReadOptions& options,
                          int format_version, storage::StoragePtr storage, const Resources& resources,
                          std::vector<Field> known) {
  const FileRef files[] = {refer_to(file, root)};
  return infer_from_files(files, Reading(options, std::move(storage), resources),
                          {format_version, true, std::move(known)});
}

}  // namespace calve::input
