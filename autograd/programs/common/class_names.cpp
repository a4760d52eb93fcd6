#include "class_names.hpp"

#include <fmt/format.h>
#include <iconv.h>

#include <algorithm>
#include <autograd/error.hpp>
#include <cerrno>
#include <cstdint>
#include <fstream>
#include <string_view>
#include <system_error>

namespace programs {
namespace {

using autograd::FileError;

constexpr std::size_t largest_file = std::size_t{16} << 20U;

std::string to_utf8(std::string text) {
  const bool is_utf16 = text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff");
  iconv_t converter = iconv_open("UTF-8", is_utf16 ? "UTF-16" : "UTF-8");
  if (reinterpret_cast<std::intptr_t>(converter) == -1) throw FileError("this system cannot decode it");
  std::string result(2 * text.size(), '\0');
  char* source = text.data();
  char* target = result.data();
  std::size_t unread = text.size();
  std::size_t room = result.size();
  iconv(converter, &source, &unread, &target, &room);
  iconv_close(converter);

  result.resize(std::min(result.size() - room, result.find('\0')));
  if (unread > 0 || result.data() + result.size() != target) {
    throw FileError(fmt::format("line {} is not UTF-8; save the file as UTF-8", std::ranges::count(result, '\n') + 1));
  }
  return result;
}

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

/// A spreadsheet puts a cell in quotes if it holds a comma, a semicolon or a quote, and doubles those inside.
std::string unquoted(std::string_view line) {
  if (line.size() < 3 || !line.starts_with('"') || !line.ends_with('"')) return std::string{line};
  const std::string_view cell = line.substr(1, line.size() - 2);
  std::string name;
  for (std::size_t i = 0; i < cell.size(); ++i) {
    if (cell[i] == '"') {
      if (!cell.substr(i).starts_with("\"\"")) return std::string{line};
      ++i;
    }
    name += cell[i];
  }
  return name;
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

std::vector<std::string> parse_class_names(std::string text) {
  text = to_utf8(std::move(text));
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

std::vector<std::string> read_class_names(const std::filesystem::path& path, std::int64_t count) try {
  std::vector<std::string> names = parse_class_names(read_text(path));
  if (std::ssize(names) != count) {
    throw FileError(fmt::format("expected {} lines with one name each and no heading, got {}", count, names.size()));
  }
  return names;
} catch (const FileError& error) {
  throw FileError(fmt::format("cannot read the class names in '{}': {}", path.string(), error.what()));
}

std::vector<std::string> numbered_classes(std::int64_t count) {
  std::vector<std::string> names(count);
  for (std::int64_t i = 0; i < count; ++i) names[i] = std::to_string(i);
  return names;
}

}  // namespace programs
