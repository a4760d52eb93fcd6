#include "problems.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <map>
#include <stdexcept>

#include "csv.hpp"

namespace bench {

namespace {

using csv::fail;
using csv::Record;

struct Column {
  std::string_view name;
  int Layer::* field;
  int least;  ///< Also the value of one that is optional and not given.
  bool is_required = false;
};

constexpr std::array<Column, 19> numbers{{
    {"n", &Layer::n, 1, true},
    {"c", &Layer::c, 1, true},
    {"h", &Layer::h, 1, true},
    {"w", &Layer::w, 1, true},
    {"k", &Layer::k, 1, true},
    {"r", &Layer::r, 1, true},
    {"s", &Layer::s, 1, true},
    {"pad_h", &Layer::pad_h, 0, true},
    {"pad_w", &Layer::pad_w, 0, true},
    {"stride_h", &Layer::stride_h, 1, true},
    {"stride_w", &Layer::stride_w, 1, true},
    {"groups", &Layer::groups, 1},
    {"dilation_h", &Layer::dilation_h, 1},
    {"dilation_w", &Layer::dilation_w, 1},
    {"d", &Layer::d, 1},
    {"t", &Layer::t, 1},
    {"pad_d", &Layer::pad_d, 0},
    {"stride_d", &Layer::stride_d, 1},
    {"dilation_d", &Layer::dilation_d, 1},
}};
constexpr std::array<std::string_view, 4> other_columns{"name", "dilation", "dtype", "format"};

const std::map<std::string, std::string> synonyms{
    {"g", "groups"},         {"group", "groups"},     {"group_count", "groups"}, {"depth", "d"},
    {"dil_d", "dilation_d"}, {"dil_h", "dilation_h"}, {"dil_w", "dilation_w"},   {"data_type", "dtype"},
    {"precision", "dtype"},  {"layout", "format"}};
const std::map<std::string, Precision> dtypes{
    {"fp32", Precision::fp32}, {"float32", Precision::fp32}, {"float", Precision::fp32},
    {"tf32", Precision::tf32}, {"fp16", Precision::fp16},    {"float16", Precision::fp16},
    {"half", Precision::fp16}, {"bf16", Precision::bf16},    {"bfloat16", Precision::bf16}};
const std::map<std::string, bool> formats{{"nchw", false}, {"ncdhw", false}, {"channels_first", false},
                                          {"nhwc", true},  {"ndhwc", true},  {"channels_last", true}};

/// "Pad H" and "pad-h" are pad_h.
std::string as_word(std::string cell) {
  for (char& c : cell) c = c == ' ' || c == '-' ? '_' : static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return cell;
}

/// Empty for a heading that means nothing here.
std::string column_of(const std::string& heading) {
  const std::string word = as_word(heading);
  if (synonyms.contains(word)) return synonyms.at(word);
  return std::ranges::count(numbers, word, &Column::name) + std::ranges::count(other_columns, word) > 0 ? word : "";
}

std::vector<std::string_view> missing_from(const Record& header) {
  std::vector<std::string_view> missing;
  for (const Column& column : numbers) {
    if (column.is_required && std::ranges::count(header.cells, column.name, as_word) == 0) {
      missing.push_back(column.name);
    }
  }
  return missing;
}

/// The rows from the header on, under the separator that gives the most complete header.
std::vector<Record> table_in(const std::string& text) {
  std::vector<Record> best{{1, {}}};
  for (const char separator : {',', ';', '\t', '|'}) {
    const std::vector<Record> records = csv::split(text, separator);
    const auto header = std::ranges::min_element(records, {}, [](const Record& r) { return missing_from(r).size(); });
    if (header != records.end() && missing_from(*header).size() < missing_from(best[0]).size())
      best.assign(header, records.end());
  }
  if (const auto missing = missing_from(best[0]); !missing.empty()) {
    fail(best[0].line, fmt::format("the header lacks {}", fmt::join(missing, ", ")));
  }
  for (const std::string& heading : best[0].cells) {
    const std::string column = column_of(heading);
    if (!column.empty() && std::ranges::count(best[0].cells, column, column_of) > 1)
      fail(best[0].line, fmt::format("the header has {} twice", column));
  }
  return best;
}

template <class T>
std::optional<T> choice(int line, std::string_view column, const std::string& cell,
                        const std::map<std::string, T>& choices) {
  if (cell.empty()) return std::nullopt;
  if (const auto found = choices.find(as_word(cell)); found != choices.end()) return found->second;
  std::string names;
  for (const auto& [name, value] : choices) names += (names.empty() ? "" : ", ") + name;
  fail(line, fmt::format("{} is \"{}\", but must be one of {}", column, cell, names));
}

void check(int line, const Layer& layer) {
  if (layer.c % layer.groups != 0 || layer.k % layer.groups != 0) {
    fail(line, fmt::format("{} groups do not divide c = {} and k = {}, which count the channels of all groups",
                           layer.groups, layer.c, layer.k));
  }
  for (const Axis& axis : layer.axes()) {
    if (axis.reach() <= axis.size + 2 * axis.pad) continue;
    fail(line, fmt::format("the filter is larger than the padded input: it spans {} of {}", axis.reach(),
                           axis.size + 2 * axis.pad));
  }
}

Layer parse_row(const Record& header, const Record& row) {
  std::map<std::string_view, std::string> cells;
  std::vector<std::string> columns(header.cells.size());
  std::ranges::transform(header.cells, columns.begin(), column_of);
  for (std::size_t i = 0; i < row.cells.size(); ++i) {
    if (row.cells[i].empty()) continue;
    if (i >= columns.size()) {
      fail(row.line, fmt::format("it has {} values, but the header has {} columns", row.cells.size(), columns.size()));
    }
    cells[columns[i]] = row.cells[i];
  }

  Layer layer{.name = cells["name"]};
  if (cells.contains("dilation")) {
    layer.dilation_h = layer.dilation_w = csv::whole_number(row.line, "dilation", cells["dilation"], 1);
  }
  const int common_dilation = layer.dilation_h;
  for (const Column& column : numbers) {
    if (!column.is_required && !cells.contains(column.name)) continue;
    layer.*column.field = csv::whole_number(row.line, column.name, cells[column.name], column.least);
  }
  if (layer.is_3d() && !cells.contains("dilation_d")) layer.dilation_d = common_dilation;
  if (layer.d > 1 && !cells.contains("t")) {
    fail(row.line, fmt::format("the input's depth d is {}, so a column t must give the filter's", layer.d));
  }
  layer.precision = choice(row.line, "dtype", cells["dtype"], dtypes);
  layer.channels_last = choice(row.line, "format", cells["format"], formats);
  check(row.line, layer);
  return layer;
}

bool is_total(const Record& row) {
  const std::string label = as_word(row.cells[0]);
  return label == "total" || label == "totals" || label == "sum";
}

std::vector<std::string> unused_columns(const std::vector<Record>& table) {
  std::vector<std::string> unused;
  for (std::size_t i = 0; i < table[0].cells.size(); ++i) {
    const std::string& heading = table[0].cells[i];
    const auto has_value = [&](const Record& row) { return i < row.cells.size() && !row.cells[i].empty(); };
    if (!column_of(heading).empty() || std::ranges::none_of(table, has_value)) continue;
    unused.push_back(heading.empty() ? fmt::format("column {}", i + 1) : fmt::format("the column \"{}\"", heading));
  }
  return unused;
}

}  // namespace

Problems parse_problems(std::string bytes) {
  std::vector<Record> table = table_in(csv::text_of(std::move(bytes)));
  const Record header = table[0];
  // A whole row that starts with # is a layer whose name does.
  std::erase_if(table, [&](const Record& row) {
    const auto values = std::ranges::count_if(row.cells, [](const std::string& cell) { return !cell.empty(); });
    return row.cells[0].starts_with('#') && values < std::ranges::count(numbers, true, &Column::is_required);
  });
  Problems problems{.unused = unused_columns(table)};
  for (const Record& row : table) {
    if (row.cells == header.cells) continue;
    if (is_total(row)) {
      problems.unused.push_back(fmt::format("the totals in line {}", row.line));
    } else {
      problems.layers.push_back(parse_row(header, row));
    }
  }
  if (problems.layers.empty()) fail(header.line, "no row follows the header");
  return problems;
}

Problems read_problems(const std::string& path) try {
  if (std::filesystem::is_directory(path)) throw std::runtime_error{"it is a folder"};
  std::ifstream file{path, std::ios::binary};
  if (!file) throw std::runtime_error{std::generic_category().message(errno)};
  return parse_problems(std::string{std::istreambuf_iterator{file}, {}});
} catch (const std::runtime_error& error) {
  throw std::runtime_error{fmt::format("{}: {}", path, error.what())};
}

std::string to_csv(const std::vector<Layer>& layers) {
  std::vector<std::vector<std::string>> rows(layers.size() + 1);
  const auto add = [&](std::string_view heading, const auto& is_needed, const auto& cell_of) {
    if (std::ranges::none_of(layers, is_needed)) return;
    rows[0].emplace_back(heading);
    for (std::size_t i = 0; i < layers.size(); ++i) rows[i + 1].emplace_back(cell_of(layers[i]));
  };
  for (const Column& column : numbers) {
    const auto is_needed = [&](const Layer& l) {
      return column.is_required || l.*column.field != column.least || (column.name == "t" && l.is_3d());
    };
    add(column.name, is_needed, [&](const Layer& l) { return std::to_string(l.*column.field); });
  }
  add(
      "dtype", [](const Layer& l) { return l.precision.has_value(); },
      [](const Layer& l) { return l.precision ? name_of(*l.precision) : ""; });
  add(
      "format", [](const Layer& l) { return l.channels_last.has_value(); },
      [](const Layer& l) { return l.channels_last ? l.format_name(*l.channels_last) : ""; });

  std::string text;
  for (const std::vector<std::string>& row : rows) text += fmt::format("{}\n", fmt::join(row, ","));
  return text;
}

}  // namespace bench
