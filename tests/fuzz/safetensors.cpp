#include "io/parse/safetensors.hpp"

#include "target.hpp"

void check(std::string_view file) {
  namespace format = autograd::detail::safetensors;
  const format::Contents contents = format::parse(file, std::ssize(file));
  for (const format::Entry& entry : contents.entries) {
    std::int64_t bytes = 0;
    for (const format::Type& type : format::types) bytes += type.dtype == entry.dtype ? type.bytes : 0;
    for (const std::int64_t size : entry.shape) bytes *= size;
    promise(entry.begin >= 0 && entry.end <= std::ssize(file) - contents.data_start &&
            bytes == entry.end - entry.begin);
  }
}
