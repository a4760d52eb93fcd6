#include "io/files.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

namespace autograd::detail {
namespace {

[[noreturn]] void refuse_for(int error) { refuse("{}", std::generic_category().message(error)); }

}  // namespace

// Without O_NONBLOCK, opening a pipe would wait for its writer.
InputFile::InputFile(const std::filesystem::path& path)
    : descriptor_(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (descriptor_ < 0) refuse_for(errno);
}

InputFile::~InputFile() { ::close(descriptor_); }

std::int64_t InputFile::size() const {
  struct stat status = {};
  if (::fstat(descriptor_, &status) != 0) refuse_for(errno);
  if (S_ISDIR(status.st_mode)) refuse_for(EISDIR);
  expect(S_ISREG(status.st_mode), "it is not a regular file");
  return status.st_size;
}

void InputFile::read(std::int64_t offset, char* target, std::int64_t count) const {
  for (std::int64_t done = 0; done < count;) {
    const ssize_t got = ::pread(descriptor_, target + done, count - done, offset + done);
    if (got < 0 && errno != EINTR) refuse_for(errno);
    expect(got != 0, "it became shorter while it was read");
    done += std::max<ssize_t>(got, 0);
  }
}

std::string InputFile::head(std::int64_t count) const {
  std::string bytes(std::min(count, size()), '\0');
  read(0, bytes.data(), std::ssize(bytes));
  return bytes;
}

Tensor InputFile::tensor(std::int64_t offset, Layout layout) const {
  Tensor tensor = allocate(std::move(layout));
  read(offset, data_of<char>(tensor), storage_of(tensor).bytes());
  return tensor;
}

std::string read_file(const std::filesystem::path& path, std::int64_t most_bytes) {
  const InputFile file{path};
  const std::int64_t size = file.size();
  expect(size <= most_bytes, "it has {} bytes, and the limit is {}", size, most_bytes);
  return file.head(size);
}

Tensor read_bytes(const std::filesystem::path& path) {
  const InputFile file{path};
  return file.tensor(0, dense({file.size()}, uint8, Device::cpu()));
}

std::string_view bytes_of(const Tensor& tensor) {
  return {data_of<const char>(tensor), static_cast<std::size_t>(tensor.numel() * element_size(tensor.dtype()))};
}

Tensor for_writing(std::string_view op, const Tensor& tensor) {
  const Eagerly eagerly;
  require_memory(op, tensor);
  return tensor.detach().contiguous().cpu();
}

}  // namespace autograd::detail
