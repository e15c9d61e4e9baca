#pragma once

#include <concepts>
#include <string_view>

#include <sketchls/core/concepts.hpp>

/// Placed at the end of an options struct, lets generic code visit the options by name. The structured binding fails to
/// compile if an option is omitted.
#define SKETCHLS_OPTIONS(...)                                      \
  template <std::destructible Self, std::copy_constructible Visit> \
  static void visit_options(Self& self, const Visit& visit) {      \
    auto& [__VA_ARGS__] = self;                                    \
    visit(std::string_view(#__VA_ARGS__), __VA_ARGS__);            \
  }

namespace sketchls::detail {

template <class T>
concept Option = std::copyable<T>;

/// An options struct that ends in `SKETCHLS_OPTIONS`.
template <class Options>
concept VisitableOptions = requires(Options& options) { Options::visit_options(options, 0); };

/// Calls `visit(name, value)` for each option. The value is mutable unless `options` is const.
template <VisitableOptions Options, std::copy_constructible Visit>
void for_each_option(Options& options, const Visit& visit) {
  Options::visit_options(options, [&](std::string_view names, auto&... values) {
    const auto pop_name = [&] {
      const std::string_view name = names.substr(0, names.find(','));
      names.remove_prefix(name.size() == names.size() ? name.size() : name.size() + 2);
      return name;
    };
    (visit(pop_name(), values), ...);
  });
}

}  // namespace sketchls::detail
