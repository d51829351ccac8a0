// The fuzz targets of the small parsers. Only the fuzzer links them.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "tests/fuzz/targets.h"

namespace escrow::fuzz {

void FuzzAccess(absl::string_view input);
std::vector<std::string> AccessSeeds();

void FuzzAddress(absl::string_view input);
std::vector<std::string> AddressSeeds();

void FuzzChunks(absl::string_view input);
std::vector<std::string> ChunksSeeds();

void FuzzCluster(absl::string_view input);
std::vector<std::string> ClusterSeeds();

void FuzzConfig(absl::string_view input);
std::vector<std::string> ConfigSeeds();

void FuzzEtcdEndpoints(absl::string_view input);
std::vector<std::string> EtcdEndpointsSeeds();

void FuzzEvents(absl::string_view input);
std::vector<std::string> EventsSeeds();

void FuzzHttp(absl::string_view input);
std::vector<std::string> HttpSeeds();

void FuzzIdFile(absl::string_view input);
std::vector<std::string> IdFileSeeds();

void FuzzIds(absl::string_view input);
std::vector<std::string> IdsSeeds();

void FuzzJson(absl::string_view input);
std::vector<std::string> JsonSeeds();

void FuzzPages(absl::string_view input);
std::vector<std::string> PagesSeeds();

void FuzzRemoting(absl::string_view input);
std::vector<std::string> RemotingSeeds();

void FuzzRows(absl::string_view input);
std::vector<std::string> RowsSeeds();

void FuzzSql(absl::string_view input);
std::vector<std::string> SqlSeeds();

void FuzzText(absl::string_view input);
std::vector<std::string> TextSeeds();

void FuzzUnits(absl::string_view input);
std::vector<std::string> UnitsSeeds();

void FuzzXaArguments(absl::string_view input);
std::vector<std::string> XaArgumentsSeeds();

inline constexpr std::array kParserTargets{
    Target{"access", FuzzAccess, AccessSeeds},
    Target{"address", FuzzAddress, AddressSeeds},
    Target{"chunks", FuzzChunks, ChunksSeeds},
    Target{"cluster", FuzzCluster, ClusterSeeds},
    Target{"config", FuzzConfig, ConfigSeeds},
    Target{"etcd_endpoints", FuzzEtcdEndpoints, EtcdEndpointsSeeds},
    Target{"events", FuzzEvents, EventsSeeds},
    Target{"http", FuzzHttp, HttpSeeds},
    Target{"id_file", FuzzIdFile, IdFileSeeds},
    Target{"ids", FuzzIds, IdsSeeds},
    Target{"json", FuzzJson, JsonSeeds},
    Target{"pages", FuzzPages, PagesSeeds},
    Target{"remoting", FuzzRemoting, RemotingSeeds},
    Target{"rows", FuzzRows, RowsSeeds},
    Target{"sql", FuzzSql, SqlSeeds},
    Target{"text", FuzzText, TextSeeds},
    Target{"units", FuzzUnits, UnitsSeeds},
    Target{"xa_arguments", FuzzXaArguments, XaArgumentsSeeds},
};

}  // namespace escrow::fuzz
