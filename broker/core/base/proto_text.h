// Protobuf's text format. DebugString() is no substitute: since Protobuf 30 it begins with a marker
// that is meant to keep programs from storing, comparing or parsing it.
#pragma once

#include <google/protobuf/text_format.h>

#include <string>

namespace escrow::core {

// A field on each line.
inline std::string ProtoText(const google::protobuf::Message& message) {
  std::string text;
  static_cast<void>(google::protobuf::TextFormat::PrintToString(message, &text));
  return text;
}

inline std::string ProtoLine(const google::protobuf::Message& message) {
  google::protobuf::TextFormat::Printer printer;
  printer.SetSingleLineMode(true);
  std::string line;
  static_cast<void>(printer.PrintToString(message, &line));
  if (line.ends_with(' ')) line.pop_back();
  return line;
}

}  // namespace escrow::core
