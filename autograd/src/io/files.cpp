#include "io/files.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

namespace autograd::detail {
namespace {

[[noreturn]] void refuse_for(int error) { refuse("{}", std::generic_category().message(error)); }

class OpenFile {
 public:
  // Without O_NONBLOCK, opening a pipe would wait for its writer.
  explicit OpenFile(const std::filesystem::path& path)
      : descriptor_(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    if (descriptor_ < 0) refuse_for(errno);
  }
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  ~OpenFile() { ::close(descriptor_); }

  [[nodiscard]] int descriptor() const { return descriptor_; }

  [[nodiscard]] std::int64_t size() const {
    struct stat status = {};
    if (::fstat(descriptor_, &status) != 0) refuse_for(errno);
    if (S_ISDIR(status.st_mode)) refuse_for(EISDIR);
    expect(S_ISREG(status.st_mode), "it is not a regular file");
    return status.st_size;
  }

 private:
  int descriptor_;
};

}  // namespace

MappedFile::MappedFile(const std::filesystem::path& path) {
  const OpenFile file{path};
  const auto size = static_cast<std::size_t>(file.size());
  if (size == 0) return;
  void* const start = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, file.descriptor(), 0);
  if (start == MAP_FAILED) refuse_for(errno);
  mapping = std::shared_ptr<void>{start, [size](void* address) { ::munmap(address, size); }};
  bytes = {static_cast<const char*>(start), size};
}

Tensor MappedFile::tensor(std::string_view part, Layout layout) const {
  // Ops judge a tensor's alignment by its offset, so the storage starts at an aligned address before it.
  constexpr std::int64_t alignment = 64;
  const std::int64_t lead = (part.data() - bytes.data()) % alignment;
  if (part.empty() || lead % element_size(layout.dtype) != 0) return tensor_from(part, std::move(layout));
  layout.offset = lead / element_size(layout.dtype);
  void* const start = const_cast<char*>(part.data() - lead);
  return make_tensor(std::make_shared<Storage>(start, lead + std::ssize(part), Device::cpu(), mapping),
                     std::move(layout));
}

std::string read_file(const std::filesystem::path& path, std::int64_t most_bytes) {
  const OpenFile file{path};
  const std::int64_t size = file.size();
  expect(size <= most_bytes, "it has {} bytes, and the limit is {}", size, most_bytes);
  std::string contents(size, '\0');
  for (std::int64_t done = 0; done < size;) {
    const ssize_t count = ::read(file.descriptor(), &contents[done], size - done);
    if (count < 0 && errno != EINTR) refuse_for(errno);
    expect(count != 0, "it became shorter while it was read");
    done += std::max<ssize_t>(count, 0);
  }
  return contents;
}

Tensor tensor_from(std::string_view bytes, Layout layout) {
  Tensor tensor = allocate(std::move(layout));
  bytes.copy(data_of<char>(tensor), bytes.size());
  return tensor;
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
