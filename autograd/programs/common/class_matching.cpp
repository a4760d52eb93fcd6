#include "class_matching.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <autograd/error.hpp>
#include <cctype>
#include <charconv>
#include <cmath>
#include <map>
#include <optional>
#include <set>
#include <string_view>

#include "text.hpp"

namespace programs {
namespace {

using Names = std::vector<std::string>;

constexpr const char* digits = "0123456789";
constexpr const char* separators = " \t,;:=";

/// "Golden retriever" and "golden_retriever" are one name, and so are "7" and "007", and an accent as macOS and as
/// Windows store it.
std::string plain(const std::string& name) {
  std::string letters;
  for (const unsigned char c : transliterated(name)) {
    if (c != ' ' && c != '_' && c != '-') letters += static_cast<char>(std::tolower(c));
  }
  return letters.substr(std::min(letters.find_first_not_of('0'), letters.size()));
}

std::string whole(const std::string& line) { return line; }
std::string first_word(const std::string& line) { return plain(line.substr(0, line.find_first_of(separators))); }
std::string last_word(const std::string& line) { return plain(line.substr(line.find_last_of(separators) + 1)); }

/// A line such as "2,cat" or "0 dog".
struct Numbered {
  double number;
  std::string name;
  bool is_set_off;  ///< By more than spaces.
};

std::optional<Numbered> split_number(std::string_view line) {
  const std::size_t length = line.find_first_of(separators);
  const std::size_t start = line.find_first_not_of(separators, length);
  if (start == std::string::npos) return std::nullopt;
  const std::string cell = unquoted(line.substr(0, length));
  double number = 0;
  const auto [end, error] = std::from_chars(cell.data(), cell.data() + cell.size(), number);
  if (error != std::errc{} || end != cell.data() + cell.size()) return std::nullopt;
  return Numbered{number, unquoted(line.substr(start, line.find_last_not_of(separators) + 1 - start)),
                  line.find_first_not_of(' ', length) < start};
}

/// "1,000 yen" and "10:30" are names.
bool is_row_of_table(const std::string& line) {
  const std::optional<Numbered> row = split_number(line);
  return row && row->is_set_off && row->name.find_first_of(digits) != 0;
}

/// The names of numbered lines in the order of their numbers, if those count from 0 or 1. A space alone does not set
/// off a number that counts from 1, which belongs to names such as "1 star".
std::optional<Names> by_own_numbers(const Names& lines) {
  std::vector<Numbered> rows;
  for (const std::string& line : lines) {
    const std::optional<Numbered> row = split_number(line);
    if (!row || std::isnan(row->number)) return std::nullopt;
    rows.push_back(*row);
  }
  std::ranges::sort(rows, {}, &Numbered::number);
  Names names;
  for (const Numbered& row : rows) {
    const std::size_t first = rows[0].number == 1 && row.is_set_off ? 1 : 0;
    if (row.number != static_cast<double>(first + names.size())) return std::nullopt;
    names.push_back(row.name);
  }
  return names;
}

/// For each class the line that has its key, if each has a line of its own.
std::optional<Names> by_key(const Names& lines, const Names& classes, decltype(plain)* line_key,
                            decltype(plain)* class_key) {
  std::map<std::string, std::string> unused;
  for (const std::string& line : lines) unused[line_key(line)] = line;
  Names names;
  for (const std::string& name : classes) {
    auto line = unused.extract(class_key(name));
    if (line.empty()) return std::nullopt;
    names.push_back(std::move(line.mapped()));
  }
  return names;
}

/// For classes that differ only in a number, as "2" and "10" or "class2" and "class10" do, the lines in its order.
std::optional<Names> by_class_numbers(const Names& lines, const Names& classes) {
  std::map<unsigned long, std::size_t> labels;
  std::set<std::string> stems;
  for (std::size_t label = 0; label < classes.size(); ++label) {
    const std::string& name = classes[label];
    const std::size_t start = name.find_last_not_of(digits) + 1;
    if (start == name.size() || name.size() - start > 9) return std::nullopt;
    stems.insert(name.substr(0, start));
    labels[std::stoul(name.substr(start))] = label;
  }
  if (stems.size() != 1 || labels.size() != classes.size()) return std::nullopt;
  Names names(classes.size());
  auto line = lines.begin();
  for (const auto& [number, label] : labels) names[label] = *line++;
  return names;
}

}  // namespace

ClassNames match_classes(Names lines, const Names& classes) {
  if (auto names = by_key(lines, classes, whole, whole)) return {*names};
  lines = by_own_numbers(lines).value_or(lines);
  for (const auto key : {plain, first_word, last_word}) {
    if (auto names = by_key(lines, classes, key, plain)) return {*names};
  }
  if (2 * std::ranges::count_if(lines, is_row_of_table) > std::ssize(lines)) {
    throw autograd::FileError(
        "its lines have numbers, which are not those of the classes; count from 0, or leave them out");
  }
  if (auto names = by_class_numbers(lines, classes)) return {*names};

  std::set<std::string> known;
  for (const std::string& name : classes) known.insert(plain(name));
  for (std::size_t label = 0; label < classes.size(); ++label) {
    if (plain(lines[label]) == plain(classes[label]) || !known.contains(plain(lines[label]))) continue;
    throw autograd::FileError(
        fmt::format("'{}' is a class, but stands in the place of '{}'; give every class its own name, or put the lines "
                    "in the order of the classes",
                    lines[label], classes[label]));
  }
  return {std::move(lines), false};
}

}  // namespace programs
