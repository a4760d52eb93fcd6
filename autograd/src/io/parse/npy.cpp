// A .npy file is a magic string, a version, the length of a header, the header as a Python dict, and the elements.
#include <algorithm>
#include <array>
#include <charconv>

#include "io/parse/arrays.hpp"
#include "io/parse/numbers.hpp"
#include "io/parse/refusal.hpp"

namespace autograd::detail {
namespace {

constexpr std::uint64_t longest_header = 65'535;
constexpr std::array<std::string_view, 11> known_types{"b1", "i1", "i2", "i4", "i8", "u1",
                                                       "u2", "u4", "f2", "f4", "f8"};

/// The few Python literals that a header holds.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : rest_(text) {}

  /// Passes `token` if it comes next.
  bool take(std::string_view token) {
    skip_spaces();
    const bool found = rest_.starts_with(token);
    if (found) rest_.remove_prefix(token.size());
    return found;
  }

  void need(std::string_view token) { expect(take(token), "its header is malformed: expected {}", token); }

  /// Calls `item` for each item of a list that may have a trailing comma.
  template <class Item>
  void list(std::string_view open, std::string_view close, const Item& item) {
    need(open);
    while (!take(close)) {
      item();
      if (!take(",")) return need(close);
    }
  }

  std::string_view string() {
    const std::string_view quote = take("\"") ? "\"" : "'";
    if (quote == "'") need(quote);
    const std::string_view text = rest_.substr(0, rest_.find(quote));
    rest_.remove_prefix(text.size());
    need(quote);
    return text;
  }

  bool truth() {
    if (take("True")) return true;
    need("False");
    return false;
  }

  std::int64_t size() {
    skip_spaces();
    std::int64_t value = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    expect(error == std::errc{} && value >= 0, "its shape is not a tuple of whole numbers below 2^63");
    rest_.remove_prefix(end - rest_.data());
    take("L");  // Python 2 wrote this after a long.
    return value;
  }

 private:
  void skip_spaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size())); }

  std::string_view rest_;
};

void read_type(Scanner& scanner, StoredArray& array) {
  expect(!scanner.take("["), "it holds records; save each field as an array of its own");
  const std::string_view name = scanner.string();
  const bool has_order = name.find_first_of("<>|=") == 0;
  const std::string_view type = name.substr(has_order ? 1 : 0);
  expect(std::ranges::count(known_types, type) > 0, "its type is '{}', expected one of {}", name,
         fmt::to_string(fmt::join(known_types, ", ")));
  array.kind = type[0];
  array.element_bytes = type[1] - '0';
  array.order = name[0] == '>' ? std::endian::big : std::endian::little;
}

StoredArray parse_header(std::string_view header) {
  StoredArray array;
  Scanner scanner{header};
  std::vector<std::string_view> keys;
  scanner.list("{", "}", [&] {
    const std::string_view key = scanner.string();
    expect(std::ranges::count(keys, key) == 0, "its header names '{}' twice", key);
    keys.push_back(key);
    scanner.need(":");
    if (key == "descr") {
      read_type(scanner, array);
    } else if (key == "fortran_order") {
      array.fortran_order = scanner.truth();
    } else {
      expect(key == "shape", "its header has the unknown key '{}'", key);
      scanner.list("(", ")", [&] { array.shape.push_back(scanner.size()); });
    }
  });
  expect(keys.size() == 3, "its header needs descr, fortran_order and shape");
  expect(array.shape.size() <= most_stored_dimensions, "it has {} dimensions, and the limit is {}", array.shape.size(),
         most_stored_dimensions);
  return array;
}

}  // namespace

StoredArray parse_npy(std::string_view file) {
  if (!file.starts_with(npy_magic)) refuse_kind(file, "a .npy file");
  file.remove_prefix(npy_magic.size());
  const auto take = [&](std::size_t count) {
    expect(count <= file.size(), "it is cut short inside its header");
    const std::string_view taken = file.substr(0, count);
    file.remove_prefix(count);
    return taken;
  };

  const int version = static_cast<std::uint8_t>(take(2)[0]);
  expect(version >= 1 && version <= 3, "its format is version {}, expected 1 to 3", version);
  const std::uint64_t length = unsigned_from(take(version == 1 ? 2 : 4), std::endian::little);
  expect(length <= longest_header, "its header claims {} bytes, and the limit is {}", length, longest_header);
  StoredArray array = parse_header(take(length));

  const std::optional<std::int64_t> count = checked_count(array.shape);
  expect(count.has_value(), "its shape {} overflows", array.shape);
  const std::int64_t needed = *count * array.element_bytes;
  expect(needed <= std::ssize(file), "it is cut short: shape {} needs {} bytes and it has {}", array.shape, needed,
         file.size());
  expect(needed == std::ssize(file), "it has more bytes than its shape {} needs", array.shape);
  array.bytes = file;
  return array;
}

}  // namespace autograd::detail
