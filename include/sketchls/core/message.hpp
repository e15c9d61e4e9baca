#pragma once

#include <array>
#include <concepts>
#include <cstdio>
#include <initializer_list>
#include <string>
#include <string_view>

#include <sketchls/core/concepts.hpp>

// A subset of std::format for error messages and `Summary::reason`. <format> itself would add seconds to the
// compilation of every file that calls a solver.

namespace sketchls::detail {

/// A string or a number. Integers are written in full, and other numbers with 6 significant digits.
class MessageArgument {
 public:
  MessageArgument(std::string_view text) : text_(text) {}
  template <std::integral Integer>
  MessageArgument(Integer value) : conversion_("%.0f"), number_(static_cast<double>(value)) {}
  template <std::floating_point Real>
  MessageArgument(Real value) : conversion_("%g"), number_(static_cast<double>(value)) {}

  void append_to(std::string& message) const {
    std::array<char, 32> digits{};
    if (conversion_ != nullptr) std::snprintf(digits.data(), digits.size(), conversion_, number_);
    message.append(text_).append(digits.data());
  }

 private:
  std::string_view text_;
  const char* conversion_ = nullptr;
  double number_ = 0;
};

SKETCHLS_NOINLINE inline std::string substitute_arguments(std::string_view pattern,
                                                          std::initializer_list<MessageArgument> arguments) {
  std::string message;
  for (const MessageArgument& argument : arguments) {
    const std::size_t position = pattern.find("{}");
    if (position == std::string_view::npos) break;
    argument.append_to(message.append(pattern.substr(0, position)));
    pattern.remove_prefix(position + 2);
  }
  message.append(pattern);
  return message;
}

template <class Value>
concept MessageValue = std::constructible_from<MessageArgument, const Value&>;

/// `pattern` with each "{}" replaced by the next of `values`.
template <MessageValue... Values>
std::string format_message(std::string_view pattern, const Values&... values) {
  return substitute_arguments(pattern, {MessageArgument(values)...});
}

}  // namespace sketchls::detail
