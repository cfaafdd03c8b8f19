#include "source/files/config.h"

#include "base/text.h"
#include "source/files/catch_up.h"
#include "source/files/inspector.h"
#include "source/files/listing.h"
#include "source/files/range.h"
#include "source/files/rereader.h"
#include "source/files/routed_positions.h"
#include "source/files/source.h"
#include "source/settings.h"
#include "storage/remote.h"

namespace calve::source::files {
namespace {

FileOptions parse_file_options(const Setting& source, const ParseOptions& parse) {
  FileOptions options{.format = {parse_read_options(
                          source, {"archive", "on-change", "types", "table", "key", "on-unavailable-value"})},
                      .read_changed_again = source["on-change"].choice({"fail", "read-again"}) == 1,
                      .own_folders = parse.own_folders};
  options.format.has_secrets = parse.has_secrets;
  const bool is_debezium = options.format.read.format == "debezium-json";
  input::DebeziumOptionsPtr debezium = parse_debezium_options(source, is_debezium);
  if (is_debezium) options.format.debezium = std::move(debezium);
  options.path = parse_location(source.require("path"), parse.folder);
  if (const Setting archive = source["archive"]; archive.present()) {
    options.own_folders.push_back(options.archive = parse_location(archive, parse.folder));
    if (cat(options.path, '/').starts_with(cat(options.archive, '/'))) {
      archive.refuse("the archive cannot be the source's folder, or one above it");
    }
  }
  return options;
}

/// A path that names nothing is probably misspelt. That is an error for a single run, and otherwise a
/// warning.
void check_path_exists(const FileOptions& options, const Setting& path, const Context& context, bool watch) {
  const std::string_view folder = fixed_part(options.path);
  if (context.storage->stat(folder)) return;
  const std::string problem = cat("there is no file or folder ", quote(folder));
  // A single file may be missing because it has been archived. In an object store, a folder goes with its
  // last file.
  if (!watch && options.archive.empty() && !storage::is_object_store(folder)) path.refuse(problem);
  context.resources.warn(watch ? cat(problem, " yet; waiting for it") : problem);
}

Schema describe_files(const FileOptions& options, const Context& context, int format_version) {
  // A file of Debezium's may have nothing but heartbeats.
  for (const SourceFile& file : list_source(*context.storage, options)) {
    Schema schema = input::infer_event_schema(file.info, file.root(), options.format, format_version,
                                              context.storage, context.resources);
    if (!schema.fields.empty()) return schema;
  }
  bad_input("it has no 'schema', and the source has no file yet to take one from");
}

/// A stop ends a pipeline between two polls. It must not break off the decoding of a file with an error.
Context uninterrupted(Context context) {
  context.resources.should_stop = [] { return false; };
  return context;
}

}  // namespace

Connector parse_source(const Setting& source, const ParseOptions& parse) {
  const FileOptions options = parse_file_options(source, parse);
  return {
      .name = options.path,
      .is_server = false,
      .is_debezium = options.format.debezium != nullptr,
      .path = options.path,
      .describe =
          [=](const Context& context, int format_version) {
            return describe_files(options, uninterrupted(context), format_version);
          },
      .check = [options, path = source["path"]](
                   const Context& context, bool watch) { check_path_exists(options, path, context, watch); },
      .open =
          [=](const Context& context, const Start& start) {
            return (start.until ? catch_up_on_files : open_files)(options, uninterrupted(context), start);
          },
      .replay = std::bind_front(replay_files, options),
      .open_cutter =
          [=](const Context& context, const Start& start) {
            return (start.until ? cut_to_catch_up : cut_files)(options, context, start);
          },
      .open_range = std::bind_front(open_file_range, options),
      .merge_declarations = std::bind_front(merge_file_declarations, options),
      .positions = file_positions(options),
      .may_have_keys = options.format.debezium != nullptr,
      .inspect = std::bind_front(inspect_files, options),
      .letters = file_letters(options),
      .written_folders = options.archive.empty()
                             ? std::vector<std::string>()
                             : std::vector{options.archive, cat(fixed_part(options.path))}};
}

}  // namespace calve::source::files
