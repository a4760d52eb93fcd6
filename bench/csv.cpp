#include "csv.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cerrno>
#include <charconv>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <functional>
#include <optional>
#include <stdexcept>

namespace bench {

namespace {

struct Column {
  std::string_view name;
  int Layer::* field;
  int least;
};

constexpr std::array<Column, 11> columns{{
    {"n", &Layer::n, 1},
    {"c", &Layer::c, 1},
    {"h", &Layer::h, 1},
    {"w", &Layer::w, 1},
    {"k", &Layer::k, 1},
    {"r", &Layer::r, 1},
    {"s", &Layer::s, 1},
    {"pad_h", &Layer::pad_h, 0},
    {"pad_w", &Layer::pad_w, 0},
    {"stride_h", &Layer::stride_h, 1},
    {"stride_w", &Layer::stride_w, 1},
}};
/// Small enough that a padded size fits an int.
constexpr int most = 500'000'000;

struct Record {
  int line;
  std::vector<std::string> cells;
};

[[noreturn]] void fail(int line, const std::string& what) {
  throw std::runtime_error{fmt::format("line {}: {}", line, what)};
}

void replace_all(std::string& text, std::string_view from, std::string_view to) {
  for (std::size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
    text.replace(at, from.size(), to);
}

std::string from_utf16(std::string_view bytes, bool big_endian) {
  std::string text;
  for (std::size_t i = 0; i + 1 < bytes.size(); i += 2) {
    const int unit = static_cast<unsigned char>(bytes[i + (big_endian ? 0 : 1)]) << 8 |
                     static_cast<unsigned char>(bytes[i + (big_endian ? 1 : 0)]);
    if (unit < 0x80) {
      text += static_cast<char>(unit);
      continue;
    }
    if (unit >= 0x800) text += static_cast<char>(0xe0 | unit >> 12);
    text += static_cast<char>(unit < 0x800 ? 0xc0 | unit >> 6 : 0x80 | (unit >> 6 & 0x3f));
    text += static_cast<char>(0x80 | (unit & 0x3f));
  }
  return text;
}

/// With one kind of line end and one kind of space, and no byte order mark.
std::string decode(std::string_view bytes) {
  if (bytes.starts_with("PK\x03\x04") || bytes.starts_with("\xd0\xcf\x11\xe0")) {
    throw std::runtime_error{"this is a workbook; save it as CSV"};
  }
  const bool big_endian = bytes.starts_with("\xfe\xff") || bytes.starts_with('\0');
  const bool utf16 = big_endian || bytes.starts_with("\xff\xfe") || (bytes.size() > 1 && bytes[1] == '\0');
  std::string text = utf16 ? from_utf16(bytes, big_endian) : std::string{bytes};
  for (const char* nothing : {"\xef\xbb\xbf", "\x1a"}) replace_all(text, nothing, "");
  for (const char* line_end : {"\r\r\n", "\r\n", "\r"}) replace_all(text, line_end, "\n");
  for (const char* space : {"\xc2\xa0", "\xe2\x80\xaf"}) replace_all(text, space, " ");
  return text;
}

std::string trimmed(const std::string& cell) {
  const std::size_t first = cell.find_first_not_of(" \t");
  return first == std::string::npos ? "" : cell.substr(first, cell.find_last_not_of(" \t") - first + 1);
}

/// The rows that are neither empty nor comments.
std::vector<Record> split(std::string_view text, char separator) {
  std::vector<Record> records{{1, {""}}};
  int line = 1;
  bool quoted = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    std::string& cell = records.back().cells.back();
    line += c == '\n' ? 1 : 0;
    if (c == '"' && quoted && text.substr(i + 1).starts_with('"')) {
      cell += text[i++];
    } else if (c == '"' && (quoted || trimmed(cell).empty())) {
      quoted = !quoted;
    } else if (c == separator && !quoted) {
      records.back().cells.emplace_back();
    } else if (c == '\n' && !quoted) {
      records.push_back({line, {""}});
    } else {
      cell += c;
    }
  }
  if (quoted) fail(records.back().line, "a quotation mark is never closed");
  for (Record& record : records) std::ranges::transform(record.cells, record.cells.begin(), trimmed);
  std::erase_if(records, [](const Record& record) {
    return std::ranges::all_of(record.cells, &std::string::empty) ||
           (record.cells[0].starts_with('#') && record.cells.size() < columns.size());
  });
  return records;
}

/// "Pad H" and "pad-h" are pad_h.
std::string as_column_name(std::string cell) {
  for (char& c : cell) c = c == ' ' || c == '-' ? '_' : static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return cell;
}

std::optional<std::size_t> position_of(const Record& header, std::string_view name) {
  const auto found = std::ranges::find(header.cells, name, as_column_name);
  return found == header.cells.end() ? std::nullopt : std::optional<std::size_t>{found - header.cells.begin()};
}

std::vector<std::string_view> missing_from(const Record& header) {
  std::vector<std::string_view> missing;
  for (const Column& column : columns) {
    if (!position_of(header, column.name)) missing.push_back(column.name);
  }
  return missing;
}

/// The rows from the header on, under the separator that gives the most complete header.
std::vector<Record> table_in(const std::string& text) {
  std::vector<Record> best{{1, {}}};
  for (const char separator : {',', ';', '\t', '|'}) {
    const std::vector<Record> records = split(text, separator);
    const auto header = std::ranges::min_element(records, {}, [](const Record& r) { return missing_from(r).size(); });
    if (header != records.end() && missing_from(*header).size() < missing_from(best[0]).size())
      best.assign(header, records.end());
  }
  if (const auto missing = missing_from(best[0]); !missing.empty()) {
    fail(best[0].line, fmt::format("the header lacks {}", fmt::join(missing, ", ")));
  }
  for (const Column& column : columns) {
    if (std::ranges::count(best[0].cells, column.name, as_column_name) > 1)
      fail(best[0].line, fmt::format("the header has {} twice", column.name));
  }
  return best;
}

int parse_cell(int line, const Column& column, const std::string& cell) {
  std::string text = cell.substr(cell.starts_with('+') || cell.starts_with('\'') ? 1 : 0);
  // Three digits after a separator are thousands, as no fraction is allowed; but 1.000 could be 1 as well.
  const std::size_t mark = text.find_first_of(",.' ");
  if (mark >= 1 && mark <= 3 && text[0] != '0' && text.size() > mark + 3 && std::isdigit(text[mark + 3]) != 0 &&
      (text.size() == mark + 4 || text[mark + 4] == ',' || text[mark + 4] == '.')) {
    if (text.substr(mark) == ".000" || text.substr(mark) == ",000") {
      fail(line,
           fmt::format("{} is \"{}\", which can be read two ways; write it with digits alone", column.name, cell));
    }
    std::erase(text, char{text[mark]});
  }
  std::ranges::replace(text, ',', '.');

  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc{} && end == text.data() + text.size() && value == std::floor(value) && value >= column.least &&
      value <= most) {
    return static_cast<int>(value);
  }
  fail(line,
       fmt::format("{} is \"{}\", but must be a whole number from {} to {}", column.name, cell, column.least, most));
}

bool is_total(const Record& row) {
  const std::string label = as_column_name(row.cells[0]);
  return label == "total" || label == "totals" || label == "sum";
}

Layer parse_row(const Record& header, Record row) {
  if (row.cells.size() > header.cells.size() &&
      !std::all_of(row.cells.begin() + std::ssize(header.cells), row.cells.end(), std::mem_fn(&std::string::empty))) {
    fail(row.line,
         fmt::format("it has {} values, but the header has {} columns", row.cells.size(), header.cells.size()));
  }
  row.cells.resize(header.cells.size());
  Layer layer{};
  if (const auto name = position_of(header, "name")) layer.name = row.cells[*name];
  for (const Column& column : columns)
    layer.*column.field = parse_cell(row.line, column, row.cells[*position_of(header, column.name)]);
  if (layer.r > layer.h + 2 * layer.pad_h || layer.s > layer.w + 2 * layer.pad_w) {
    fail(row.line, fmt::format("the {}x{} filter is larger than the padded input", layer.r, layer.s));
  }
  return layer;
}

}  // namespace

std::vector<Layer> parse_layers(std::string_view bytes) {
  const std::vector<Record> table = table_in(decode(bytes));
  std::vector<Layer> layers;
  for (const Record& row : table) {
    if (row.cells != table[0].cells && !is_total(row)) layers.push_back(parse_row(table[0], row));
  }
  if (layers.empty()) fail(table[0].line, "no row follows the header");
  return layers;
}

std::vector<Layer> read_layers(const std::string& path) try {
  if (std::filesystem::is_directory(path)) throw std::runtime_error{"it is a folder"};
  std::ifstream file{path, std::ios::binary};
  if (!file) throw std::runtime_error{std::generic_category().message(errno)};
  return parse_layers(std::string{std::istreambuf_iterator{file}, {}});
} catch (const std::runtime_error& error) {
  throw std::runtime_error{fmt::format("{}: {}", path, error.what())};
}

}  // namespace bench
