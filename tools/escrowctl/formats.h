// How the JSON forms of views.h are shown to people.
#pragma once

#include <string>

#include "tools/escrowctl/output.h"

namespace escrow::ctl {

// The first two take a whole message.
std::string AsBody(const Json& message);
std::string AsBodyPreview(const Json& message);
std::string AsPlacement(const Json& placement);
std::string AsPlacements(const Json& placements);

// For rows made from GroupInfo.
Columns GroupColumns();
// For an object made from GroupSettings.
Columns GroupSettingsFields();

}  // namespace escrow::ctl
