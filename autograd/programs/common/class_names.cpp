#include "class_names.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <autograd/error.hpp>
#include <cerrno>
#include <cstdint>
#include <fstream>
#include <string_view>
#include <system_error>

#include "text.hpp"

namespace programs {
namespace {

using autograd::FileError;

constexpr std::size_t largest_file = std::size_t{16} << 20U;

/// Also drops byte order marks, no-break and zero-width spaces, and the end mark of DOS.
std::string_view trimmed(std::string_view line) {
  for (std::size_t before = 0; before != line.size();) {
    before = line.size();
    for (const std::string_view blank : {" ", "\t", "\x1a", "\u00a0", "\u200b", "\ufeff"}) {
      if (line.starts_with(blank)) line.remove_prefix(blank.size());
      if (line.ends_with(blank)) line.remove_suffix(blank.size());
    }
  }
  return line;
}

/// Such a file often has a line for each class, so counting them would not find it. "[UNK]" to "[PAD]" are names.
bool is_list_in_brackets(const std::vector<std::string>& lines) {
  if (lines.empty()) return false;
  const auto encloses = [&](char open, char close) {
    return lines.front().starts_with(open) && lines.back().ends_with(close);
  };
  const auto goes_on = [&](const std::string& line) {
    return lines.size() == 1 ? line.find(',') != std::string::npos : line.ends_with(',');
  };
  return (encloses('[', ']') || encloses('{', '}')) && std::ranges::any_of(lines, goes_on);
}

std::string read_text(const std::filesystem::path& path) {
  std::ifstream file{path, std::ios::binary};
  std::string text(largest_file + 1, '\0');
  file.read(text.data(), std::ssize(text));
  if (!file.is_open() || file.bad()) throw FileError(std::generic_category().message(errno));
  if (!file.eof()) throw FileError("it is larger than the limit of 16 MiB");
  text.resize(file.gcount());
  return text;
}

}  // namespace

std::vector<std::string> parse_class_names(std::string_view text) {
  std::vector<std::string> names;
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find_first_of("\r\n"));
    if (const std::string_view name = trimmed(line); !name.empty()) names.emplace_back(name);
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
  }
  if (is_list_in_brackets(names)) {
    throw FileError("it is a list in JSON or Python; write one name a line, with no brackets, keys or quotes");
  }
  for (std::string& name : names) name = unquoted(name);
  return names;
}

ClassNames read_class_names(const std::filesystem::path& path, const std::vector<std::string>& classes) try {
  std::vector<std::string> lines = parse_class_names(decode_text(read_text(path)));
  // A comma alone can be a class, and is also how a spreadsheet saves an empty row.
  if (lines.size() > classes.size()) {
    std::erase_if(lines, [](const std::string& line) { return line.find_first_not_of(",;") == std::string::npos; });
  }
  if (lines.size() != classes.size()) {
    throw FileError(
        fmt::format("expected {} lines with one name each and no heading, got {}", classes.size(), lines.size()));
  }
  return match_classes(std::move(lines), classes);
} catch (const std::runtime_error& error) {
  throw FileError(fmt::format("cannot read the class names in '{}': {}", path.string(), error.what()));
}

std::vector<std::string> numbered_classes(std::int64_t count) {
  std::vector<std::string> names(count);
  for (std::int64_t i = 0; i < count; ++i) names[i] = std::to_string(i);
  return names;
}

}  // namespace programs
