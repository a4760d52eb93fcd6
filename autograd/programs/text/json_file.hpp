#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <autograd/error.hpp>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <system_error>

namespace programs {

using Json = nlohmann::json;

/// Calls `read` with the object in a JSON file. Whatever goes wrong becomes a FileError that names the file.
template <class Read>
void read_json(const std::filesystem::path& path, const Read& read) try {
  std::ifstream file{path};
  if (!file) throw std::runtime_error(std::generic_category().message(errno));
  const Json json = Json::parse(file);
  if (!json.is_object()) throw std::runtime_error("expected a JSON object");
  read(json);
} catch (const std::exception& error) {
  throw autograd::FileError(fmt::format("'{}': {}", path.string(), error.what()));
}

/// The value of `key`, or null if there is none.
inline const Json& field(const Json& object, std::string_view key) {
  static const Json null;
  const auto found = object.find(key);
  return found == object.end() ? null : *found;
}

/// The value of `key`, or `fallback` if it is absent or null.
template <class T>
T field_or(const Json& object, std::string_view key, T fallback) {
  const Json& value = field(object, key);
  if (value.is_null()) return fallback;
  const Json like = fallback;
  if (like.is_number_integer() ? !value.is_number_integer() : value.type_name() != std::string_view{like.type_name()})
    throw std::runtime_error(fmt::format("expected a value like {} for {}, got {}", like.dump(), key, value.dump()));
  return value.get<T>();
}

[[noreturn]] inline void refuse(std::string_view what, const Json& value) {
  throw std::runtime_error(fmt::format("{} {:.200} is not supported", what, value.dump(-1, ' ', true)));
}

/// Refuses `key` unless it is absent, null or one of `supported`.
inline void allow_only(const Json& object, std::string_view key, const std::vector<Json>& supported = {}) {
  const Json& value = field(object, key);
  if (!value.is_null() && std::ranges::find(supported, value) == supported.end()) refuse(key, value);
}

}  // namespace programs
