#pragma once

#include <string>
#include <string_view>

namespace shell {

/// Quotes `text` as a single argument of a POSIX shell command.
inline std::string quote_argument(std::string_view text) {
  std::string out = "'";
  for (const char c : text) out += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return out + "'";
}

}  // namespace shell
