// A write in many processes. calve/table.h has the contracts.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/resources.h"
#include "calve/write.h"
#include "commit/open_table.h"
#include "input/input.h"

namespace calve::table {

[[nodiscard]] std::string plan_tasks(const plan::TableView& table, const WriteOptions& options,
                                     const Resources& resources);
[[nodiscard]] std::string run_task(std::string_view plan, input::Source& source,
                                   const storage::StoragePtr& storage, const Resources& resources);
/// Leaves the files in place if it fails, and skips a plan that has been committed.
WriteResult commit_tasks(commit::OpenTable& table, std::string_view plan,
                         const std::vector<std::string>& messages, const Resources& resources);
void abort_tasks(commit::OpenTable& table, std::string_view plan, const std::vector<std::string>& messages,
                 const Resources& resources);

}  // namespace calve::table
