#include "autograd/io/arrays.hpp"

#include <algorithm>
#include <cstring>

#include "autograd/io/atomic_file.hpp"
#include "io/files.hpp"
#include "io/parse/arrays.hpp"
#include "io/parse/numbers.hpp"

namespace autograd {
namespace {

using detail::StoredArray;

/// The narrowest type that holds every value of the array's.
DType dtype_for(const StoredArray& array) {
  const std::int64_t bytes = array.element_bytes;
  if (array.kind == 'b') return boolean;
  if (array.kind == 'f') return bytes == 2 ? float16 : (bytes == 4 ? float32 : float64);
  if (array.kind == 'u') return bytes == 1 ? uint8 : (bytes == 2 ? int32 : int64);
  return bytes == 8 ? int64 : int32;
}

Shape reversed_dims(std::size_t rank) {
  Shape dims = detail::order_of(MemoryFormat::contiguous, rank);
  std::ranges::reverse(dims);
  return dims;
}

/// An array that needs no conversion takes over the memory of its `file`, if it fits there.
Tensor to_tensor(const StoredArray& array, const Tensor& file) {
  const DType dtype = dtype_for(array);
  const std::int64_t stored = array.element_bytes;
  const std::int64_t wide = element_size(dtype);
  detail::Layout layout = array.fortran_order
                              ? detail::dense(array.shape, reversed_dims(array.shape.size()), dtype, Device::cpu())
                              : detail::dense(array.shape, dtype, Device::cpu());
  if (dtype != boolean && stored == wide && (stored == 1 || array.order == std::endian::native)) {
    Tensor tensor = std::ssize(array.bytes) <= file.numel()
                        ? detail::make_tensor(file.impl()->storage, std::move(layout))
                        : detail::allocate(std::move(layout));
    std::memmove(detail::data_of(tensor), array.bytes.data(), array.bytes.size());
    return tensor;
  }

  Tensor tensor = detail::allocate(std::move(layout));
  char* target = detail::data_of<char>(tensor);
  const std::uint64_t sign = array.kind == 'i' ? std::uint64_t{1} << ((8 * stored) - 1) : 0;
  for (std::size_t at = 0; at < array.bytes.size(); at += stored, target += wide) {
    const std::uint64_t bits = detail::unsigned_from(array.bytes.substr(at, stored), array.order);
    const std::uint64_t extended = dtype == boolean ? std::min<std::uint64_t>(bits, 1) : (bits ^ sign) - sign;
    std::memcpy(target, &extended, wide);
  }
  return tensor;
}

std::string npy_header(const Tensor& tensor, bool fortran_order) {
  const DType dtype = tensor.dtype();
  const char kind = is_floating_point(dtype) ? 'f' : (dtype == boolean ? 'b' : (dtype == uint8 ? 'u' : 'i'));
  std::string dict =
      fmt::format("{{'descr': '{}{}{}', 'fortran_order': {}, 'shape': ({}{}), }}", element_size(dtype) == 1 ? '|' : '<',
                  kind, element_size(dtype), fortran_order ? "True" : "False", fmt::join(tensor.shape(), ", "),
                  tensor.dim() == 1 ? "," : "");
  // The magic string, version 1.0 and the length come first. The elements start at a multiple of 64.
  const std::size_t lead = detail::npy_magic.size() + 4;
  dict.resize(((lead + dict.size() + 64) / 64 * 64) - lead, ' ');
  dict.back() = '\n';
  const std::string version_and_length{1, 0, static_cast<char>(dict.size() % 256),
                                       static_cast<char>(dict.size() / 256)};
  return std::string{detail::npy_magic} + version_and_length + dict;
}

}  // namespace

Tensor load_npy(const std::filesystem::path& path) {
  return detail::reading("load_npy", path, [&] {
    const Tensor file = detail::read_bytes(path);
    return to_tensor(detail::parse_npy(detail::bytes_of(file)), file);
  });
}

Tensor load_idx(const std::filesystem::path& path) {
  return detail::reading("load_idx", path, [&] {
    std::string inflated;
    const Tensor file = detail::read_bytes(path);
    return to_tensor(detail::parse_idx(detail::bytes_of(file), inflated), file);
  });
}

void save_npy(const Tensor& tensor, const std::filesystem::path& path) {
  detail::require(tensor.dtype() != bfloat16, "save_npy", "NumPy has no bfloat16; convert it to float32");
  detail::require(tensor.shape().size() <= detail::most_stored_dimensions, "save_npy",
                  "expected at most {} dimensions, got {}", detail::most_stored_dimensions, tensor.dim());
  const Tensor transposed = tensor.detach().permute(reversed_dims(tensor.shape().size()));
  const bool fortran_order = !tensor.is_contiguous() && transposed.is_contiguous();
  const Tensor values = detail::for_writing("save_npy", fortran_order ? transposed : tensor);

  AtomicFile file{path};
  file.write(npy_header(tensor, fortran_order));
  file.write(detail::bytes_of(values));
  file.commit();
}

}  // namespace autograd
