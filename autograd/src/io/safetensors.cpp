#include "autograd/io/safetensors.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "autograd/io/atomic_file.hpp"
#include "io/files.hpp"
#include "io/parse/numbers.hpp"
#include "io/parse/safetensors.hpp"

namespace autograd {
namespace {

namespace format = detail::safetensors;
using detail::require;
using nlohmann::json;

std::string header_for(const std::vector<StateDict::Entry>& entries, Metadata metadata) {
  // Hugging Face's loaders ask which framework a file is for.
  metadata.try_emplace("format", "pt");
  json header{{format::metadata_key, metadata}};
  std::int64_t offset = 0;
  for (const auto& [name, tensor] : entries) {
    require(name != format::metadata_key, "save", "the name '{}' is reserved", name);
    require(tensor.shape().size() <= detail::most_stored_dimensions, "save", "'{}' has more than {} dimensions", name,
            detail::most_stored_dimensions);
    const auto* const type = std::ranges::find(format::types, tensor.dtype(), &format::Type::dtype);
    const std::int64_t end = offset + (tensor.numel() * type->bytes);
    header[name] = {{"dtype", type->name}, {"shape", tensor.shape()}, {"data_offsets", {offset, end}}};
    offset = end;
  }
  try {
    std::string text = header.dump();
    text.resize((text.size() + format::length_bytes - 1) / format::length_bytes * format::length_bytes, ' ');
    require(text.size() <= format::longest_header, "save", "the names and metadata take {} bytes, and the limit is {}",
            text.size(), format::longest_header);
    return text;
  } catch (const json::type_error&) {
    detail::fail("save", "a tensor's name or the metadata is not valid UTF-8");
  }
}

}  // namespace

void save(const StateDict& tensors, const std::filesystem::path& path, const Metadata& metadata) {
  const detail::Eagerly eagerly;
  // With the widest types first, every tensor is aligned for readers that map the file.
  std::vector<StateDict::Entry> entries;
  for (const std::int64_t width : {8, 4, 2, 1}) {
    std::ranges::copy_if(tensors, std::back_inserter(entries),
                         [&](const auto& entry) { return element_size(entry.second.dtype()) == width; });
  }
  const std::string header = header_for(entries, metadata);
  const std::uint64_t length = header.size();

  AtomicFile file{path};
  file.write({reinterpret_cast<const char*>(&length), format::length_bytes});
  file.write(header);
  for (const auto& [name, tensor] : entries) file.write(detail::bytes_of(detail::for_writing("save", tensor)));
  file.commit();
}

TensorFile load_with_metadata(const std::filesystem::path& path, const MapLocation& map_location) {
  return detail::reading("load", path, [&] {
    const detail::InputFile file{path};
    format::Contents contents =
        format::parse(file.head(format::head_bytes(file.head(format::length_bytes))), file.size());
    TensorFile result{{}, std::move(contents.metadata)};
    for (format::Entry& entry : contents.entries) {
      // A byte other than 0 or 1 is not a valid bool.
      const DType stored = entry.dtype == boolean ? uint8 : entry.dtype;
      const Tensor tensor =
          file.tensor(contents.data_start + entry.begin, detail::dense(std::move(entry.shape), stored, Device::cpu()))
              .to(entry.dtype);
      result.tensors.insert_or_assign(std::move(entry.name), map_location ? map_location(tensor) : tensor);
    }
    return result;
  });
}

StateDict load(const std::filesystem::path& path, const MapLocation& map_location) {
  return load_with_metadata(path, map_location).tensors;
}

}  // namespace autograd
