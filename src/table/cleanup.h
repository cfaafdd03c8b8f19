// Removing what a table no longer needs.
#pragma once

#include <string>
#include <vector>

#include "base/resources.h"
#include "calve/cleanup.h"
#include "commit/open_table.h"

namespace calve::table {

/// In a transaction the files are deleted when it lands, and the result does not list them.
ExpireResult expire(commit::OpenTable& table, const ExpireOptions& options, const Resources& resources);
OrphanResult orphans(commit::OpenTable& table, const OrphanOptions& options, const Resources& resources);
RewriteManifestsResult rewrite_manifests(commit::OpenTable& table, const Resources& resources);

/// Every file that the table reaches, its metadata files too: what a purge removes. Throws under
/// `gc.enabled=false`.
[[nodiscard]] std::vector<std::string> reachable_files(const commit::OpenTable& table,
                                                       const Resources& resources);

}  // namespace calve::table
