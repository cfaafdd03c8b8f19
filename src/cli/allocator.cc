// The program has Arrow use `malloc`. Arrow's own allocator keeps about 100 MiB resident beyond what is in
// use, which `--memory` could not allow for. A host of the library makes this choice for itself.

#include <cstdlib>

namespace {

// Before `main`, while there is one thread and Arrow has allocated nothing. The user's own setting wins.
[[gnu::constructor]] void choose_allocator() { ::setenv("ARROW_DEFAULT_MEMORY_POOL", "system", 0); }

}  // namespace
