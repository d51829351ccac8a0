// How the JSON forms of json_views.h are shown to people.
#pragma once

#include <string>

#include "tools/escrowctl/render/output.h"

namespace escrow::ctl {

// The first two take a whole message.
std::string AsBody(const Json& message);
std::string AsBodyPreview(const Json& message);
std::string AsPlacement(const Json& placement);
std::string AsPlacements(const Json& placements);

// For rows made from GroupInfo.
std::string AsOwner(const Json& owner);
Columns GroupColumns();
// For an object made from GroupSettings.
Columns GroupSettingsFields();

}  // namespace escrow::ctl
