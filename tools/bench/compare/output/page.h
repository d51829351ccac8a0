// The generated parts of docs/performance.md. Each lies between `<!-- NAME: begin -->` and
// `<!-- NAME: end -->`, where NAME is `comparison`, `orders`, `classic` or `soak`.
#pragma once

#include <filesystem>

#include "absl/status/status.h"
#include "tools/bench/compare/results.h"

namespace escrow::bench {

// Whether the page can be rewritten, and has every block.
absl::Status CheckPage(const std::filesystem::path& page);

// Rewrites the block of each thing that was measured, and with the comparison's also
// comparison.svg beside the page. The rest of the page stays as it is.
absl::Status WritePage(const std::filesystem::path& page, const Results& results);

}  // namespace escrow::bench
