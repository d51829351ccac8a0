// Making other people's bytes safe to show.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "common/utf8.h"

namespace escrow::ctl {

// Gives one line that a terminal can only display. Control codes, characters that reorder text and
// bytes that are not UTF-8 are spelled out, as in \n, \u202e and \xff.
std::string Printable(std::string_view bytes);

// Keeps the first `characters`, and marks a cut with "...".
std::string Shortened(std::string_view bytes, std::size_t characters);

std::size_t CountCharacters(std::string_view bytes);

}  // namespace escrow::ctl
