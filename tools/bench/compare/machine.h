// The hardware, without any name or path of this particular machine.
#pragma once

#include <filesystem>
#include <string>

namespace escrow::bench {

// Such as "2 cores of AMD EPYC (virtual), 24 GiB of memory, ext4 and Linux 6.1".
std::string DescribeMachine(const std::filesystem::path& directory);

// Such as "ext4".
std::string FileSystemOf(const std::filesystem::path& directory);

}  // namespace escrow::bench
