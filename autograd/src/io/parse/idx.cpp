// An IDX file is two zero bytes, a type, a rank, the sizes as 4 bytes each, and the elements. All is big-endian.
#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <array>
#include <new>
#include <optional>

#include "io/parse/arrays.hpp"
#include "io/parse/numbers.hpp"
#include "io/parse/refusal.hpp"

namespace autograd::detail {
namespace {

constexpr std::string_view gzip_magic = "\x1f\x8b";
constexpr std::int64_t most_bytes = std::int64_t{1} << 32;

struct Type {
  int code;
  char kind;
  std::int64_t bytes;
};
constexpr std::array<Type, 6> types{
    {{0x08, 'u', 1}, {0x09, 'i', 1}, {0x0B, 'i', 2}, {0x0C, 'i', 4}, {0x0D, 'f', 4}, {0x0E, 'f', 8}}};

/// Unpacks gzip data, of one member or several, only as far as it is asked to.
class Inflater {
 public:
  explicit Inflater(std::string_view packed) : rest_(packed) {
    constexpr int gzip_only = 16;
    if (inflateInit2(&stream_, gzip_only + MAX_WBITS) != Z_OK) throw std::bad_alloc{};
  }
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;
  ~Inflater() { inflateEnd(&stream_); }

  /// Appends until `bytes` has `size` or the data ends. It grows with what is there, not with what is asked.
  void extend(std::string& bytes, std::size_t size) {
    constexpr std::size_t piece = std::size_t{1} << 16U;
    while (bytes.size() < size && !ended_) {
      const std::size_t before = bytes.size();
      bytes.resize(std::min(size, before + piece));
      const auto offered = static_cast<uInt>(std::min(rest_.size(), piece));
      stream_.next_in = reinterpret_cast<const Bytef*>(rest_.data());
      stream_.avail_in = offered;
      stream_.next_out = reinterpret_cast<Bytef*>(&bytes[before]);
      stream_.avail_out = static_cast<uInt>(bytes.size() - before);
      const int status = inflate(&stream_, Z_NO_FLUSH);
      expect(status != Z_BUF_ERROR, "its gzip data is cut short");
      expect(status == Z_OK || status == Z_STREAM_END, "its gzip data is damaged");
      rest_.remove_prefix(offered - stream_.avail_in);
      bytes.resize(bytes.size() - stream_.avail_out);
      if (status == Z_STREAM_END) ended_ = !rest_.starts_with(gzip_magic) || inflateReset(&stream_) != Z_OK;
    }
  }

 private:
  std::string_view rest_;
  z_stream stream_{};
  bool ended_ = false;
};

}  // namespace

StoredArray parse_idx(std::string_view file, std::string& inflated) {
  std::optional<Inflater> inflater;
  if (file.starts_with(gzip_magic)) inflater.emplace(file);
  inflated.clear();
  // The first `size` bytes of the contents, or all of them if they are fewer.
  const auto first = [&](std::size_t size) {
    if (inflater) inflater->extend(inflated, size);
    return (inflater ? std::string_view{inflated} : file).substr(0, size);
  };

  constexpr std::size_t word = 4;
  const std::string_view magic = first(word);
  if (magic.size() < word || magic[0] != 0 || magic[1] != 0) refuse_kind(first(telling_bytes), "an IDX file");
  const int code = static_cast<std::uint8_t>(magic[2]);
  const std::size_t rank = static_cast<std::uint8_t>(magic[3]);
  const auto* const type = std::ranges::find(types, code, &Type::code);
  expect(type != types.end(), "its type {:#04x} is not one of IDX's", code);
  expect(rank <= most_stored_dimensions, "it has {} dimensions, and the limit is {}", rank, most_stored_dimensions);

  const std::size_t header_bytes = word * (1 + rank);
  const std::string_view header = first(header_bytes);
  expect(header.size() == header_bytes, "it is cut short inside its header");
  StoredArray array{type->kind, type->bytes, std::endian::big};
  for (std::size_t d = 1; d <= rank; ++d) {
    array.shape.push_back(static_cast<std::int64_t>(unsigned_from(header.substr(word * d, word), std::endian::big)));
  }

  const std::optional<std::int64_t> count = checked_count(array.shape);
  expect(count && *count * type->bytes <= most_bytes, "its shape {} needs more than the limit of 4 GiB", array.shape);
  const auto needed = static_cast<std::size_t>(*count * type->bytes);
  array.bytes = first(header_bytes + needed + 1).substr(header_bytes);
  expect(array.bytes.size() >= needed, "it is cut short: shape {} needs {} bytes and it has {}", array.shape, needed,
         array.bytes.size());
  expect(array.bytes.size() == needed, "it has more bytes than its shape {} needs", array.shape);
  return array;
}

}  // namespace autograd::detail
