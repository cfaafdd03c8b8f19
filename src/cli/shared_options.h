// The groups of options that several commands take, each with its translation to the API.
#pragma once

#include "calve/catalog.h"
#include "cli/command.h"

namespace calve::cli {

[[nodiscard]] Option table_argument();
[[nodiscard]] Option dry_run_flag();
/// Read by `Session::run_options`.
[[nodiscard]] Options resource_options();

[[nodiscard]] Options definition_options();
[[nodiscard]] TableDefinition to_definition(const Arguments& arguments);

[[nodiscard]] Options input_options();
/// `name` is the option that holds the paths.
[[nodiscard]] Files to_files(const Arguments& arguments, std::string_view name);

[[nodiscard]] Options commit_options();
[[nodiscard]] CommitOptions to_commit_options(const Arguments& arguments);

/// The whole of a small file.
[[nodiscard]] std::string read_text(const std::string& path);

}  // namespace calve::cli
