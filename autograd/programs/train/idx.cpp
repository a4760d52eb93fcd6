#include "idx.hpp"

#include <fmt/ranges.h>
#include <zlib.h>

#include <algorithm>
#include <autograd/creation.hpp>
#include <autograd/error.hpp>
#include <cerrno>
#include <memory>
#include <system_error>
#include <vector>

#include "io/files.hpp"

namespace train {
namespace {

using Bytes = std::vector<std::uint8_t>;

constexpr std::uint8_t unsigned_bytes = 0x08;
constexpr std::int64_t most_values = std::int64_t{1} << 32;

/// zlib passes a file that is not gzipped through as it is.
class Reader {
 public:
  explicit Reader(const std::filesystem::path& path) : name_(path.string()), file_(gzopen(path.c_str(), "rb")) {
    if (file_ == nullptr) refuse(std::generic_category().message(errno));
  }

  [[noreturn]] void refuse(std::string_view reason) const {
    throw autograd::FileError(fmt::format("cannot read '{}': {}", name_, reason));
  }

  /// Up to `count` bytes. Memory grows with what is there, not with what a header claims.
  Bytes read(std::int64_t count) {
    constexpr std::int64_t piece = 1 << 20;
    Bytes bytes;
    while (std::ssize(bytes) < count) {
      const std::int64_t before = std::ssize(bytes);
      const std::int64_t wanted = std::min(piece, count - before);
      bytes.resize(before + wanted);
      const int got = gzread(file_.get(), bytes.data() + before, static_cast<unsigned>(wanted));
      int status = Z_OK;
      gzerror(file_.get(), &status);
      if (status == Z_ERRNO) refuse(std::generic_category().message(errno));
      if (status == Z_BUF_ERROR) refuse("its gzip data is cut short");
      if (status != Z_OK) refuse("its gzip data is damaged");
      bytes.resize(before + got);
      if (got < wanted) break;
    }
    return bytes;
  }

 private:
  struct Close {
    void operator()(gzFile file) const { gzclose(file); }
  };

  std::string name_;
  std::unique_ptr<gzFile_s, Close> file_;
};

autograd::Shape read_shape(Reader& reader, std::size_t rank) {
  const Bytes magic = reader.read(4);
  if (magic.size() < 4 || magic[0] != 0 || magic[1] != 0) {
    std::string head(magic.begin(), magic.end());
    for (const std::uint8_t byte : reader.read(512)) head += static_cast<char>(byte);
    reader.refuse(
        autograd::detail::recognise_mistake(head).value_or(head.empty() ? "it is empty" : "it is not an IDX file"));
  }
  if (magic[2] != unsigned_bytes)
    reader.refuse(fmt::format("expected unsigned bytes (type 0x08), got type {:#04x}", magic[2]));
  if (magic[3] != rank) {
    reader.refuse(
        fmt::format("expected {} dimensions, got {}; are the images and the labels swapped?", rank, magic[3]));
  }
  autograd::Shape shape(rank);
  for (std::int64_t& size : shape) {
    const Bytes digits = reader.read(4);
    if (digits.size() < 4) reader.refuse("it is cut short inside its header");
    for (const std::uint8_t digit : digits) size = (size * 256) + digit;
  }
  return shape;
}

}  // namespace

autograd::Tensor read_idx(const std::filesystem::path& path, std::size_t rank) {
  Reader reader{path};
  const autograd::Shape shape = read_shape(reader, rank);
  std::int64_t count = 1;
  for (const std::int64_t size : shape) {
    if (size == 0) reader.refuse(fmt::format("its shape {} holds nothing", shape));
    if (size > most_values / count) reader.refuse(fmt::format("its shape {} has more than 2^32 values", shape));
    count *= size;
  }
  const Bytes values = reader.read(count);
  if (std::ssize(values) < count) {
    reader.refuse(fmt::format("it is cut short: shape {} needs {} bytes and it has {}", shape, count, values.size()));
  }
  if (!reader.read(1).empty()) reader.refuse(fmt::format("it has more bytes than its shape {} needs", shape));
  return autograd::tensor(values).view(shape);
}

}  // namespace train
