// Reading files again for tables that are behind others.
#pragma once

#include <memory>

#include "source/context.h"
#include "source/cutter.h"
#include "source/files/options.h"
#include "source/source.h"

namespace calve::source::files {

/// Gives the files between `Start::state` and `Start::until` in the order in which they were first read,
/// from the source's folder or its archive. Throws `bad_input` if a file that is needed has gone or changed.
[[nodiscard]] std::unique_ptr<Source> catch_up_on_files(const FileOptions& options, const Context& context,
                                                        const Start& start);

/// The same files as ranges.
[[nodiscard]] std::unique_ptr<Cutter> cut_to_catch_up(const FileOptions& options, const Context& context,
                                                      const Start& start);

}  // namespace calve::source::files
