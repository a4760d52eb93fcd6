// A checkpoint is a safetensors file. Its tensors are named "part/key", and its metadata has the two keys below.
#include "autograd/io/checkpoint.hpp"

#include <algorithm>
#include <charconv>

#include "autograd/creation.hpp"
#include "io/files.hpp"

namespace autograd {
namespace {

using detail::expect;

constexpr std::string_view reserved_prefix = "autograd.";
constexpr const char* version_key = "autograd.checkpoint.version";
/// Each part's name and a slash. A part may have no tensors, and would otherwise leave no trace.
constexpr const char* parts_key = "autograd.checkpoint.parts";

std::string take(Metadata& metadata, const char* key) {
  const auto entry = metadata.extract(key);
  return entry ? entry.mapped() : "";
}

CheckpointFile split_into_parts(TensorFile file) {
  expect(file.metadata.contains(version_key), "it holds tensors, but is not a checkpoint");
  const std::string text = take(file.metadata, version_key);
  int version = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), version);
  expect(error == std::errc{} && *end == '\0' && version >= 1, "its version '{}' is not a whole number from 1", text);
  expect(version <= Checkpoint::version,
         "it is a checkpoint of version {}, and this library reads up to {}; upgrade it", version, Checkpoint::version);

  const std::string names = take(file.metadata, parts_key);
  CheckpointFile checkpoint{{}, std::move(file.metadata)};
  for (std::size_t start = 0, slash = 0; (slash = names.find('/', start)) != std::string::npos; start = slash + 1) {
    checkpoint.parts.try_emplace(names.substr(start, slash - start));
  }
  for (const auto& [name, tensor] : file.tensors) {
    const std::size_t slash = name.find('/');
    const auto part = checkpoint.parts.find(name.substr(0, slash));
    expect(slash != std::string::npos && part != checkpoint.parts.end(), "'{}' belongs to none of its parts", name);
    part->second.insert_or_assign(name.substr(slash + 1), tensor);
  }
  return checkpoint;
}

}  // namespace

Checkpoint::Checkpoint(Device device) {
  const auto get = [device] {
    StateDict state{{"cpu", get_rng_state()}};
    if (device.is_cuda()) state.insert_or_assign("cuda", get_rng_state(device));
    return state;
  };
  const auto set = [device](const StateDict& state) {
    // A run that moves to another kind of device goes on with the numbers that the first would have drawn.
    if (device.is_cuda()) set_rng_state(state.at("cpu"));
    set_rng_state(state.at(state.contains("cuda") ? "cuda" : "cpu"), device);
  };
  add_part("random", {get, set});
}

Checkpoint& Checkpoint::add_part(std::string name, Part part) {
  detail::require(!name.empty() && name.find('/') == std::string::npos, "Checkpoint",
                  "expected a name that is not empty and has no slash, got '{}'", name);
  detail::require(std::ranges::none_of(parts_, [&](const auto& other) { return other.first == name; }), "Checkpoint",
                  "it already has a part named '{}'", name);
  parts_.emplace_back(std::move(name), std::move(part));
  return *this;
}

void Checkpoint::save(const std::filesystem::path& path, const Metadata& metadata) const {
  for (const auto& [key, value] : metadata) {
    detail::require(!key.starts_with(reserved_prefix), "Checkpoint", "the metadata key '{}' is reserved", key);
  }
  Metadata all = metadata;
  all[version_key] = std::to_string(version);
  StateDict tensors;
  for (const auto& [name, part] : parts_) {
    all[parts_key] += name + '/';
    for (const auto& [key, tensor] : part.get()) tensors.insert_or_assign(fmt::format("{}/{}", name, key), tensor);
  }
  autograd::save(tensors, path, all);
}

Metadata Checkpoint::load(const std::filesystem::path& path) const {
  const detail::Eagerly eagerly;
  CheckpointFile file = load_checkpoint(path);
  detail::reading("Checkpoint", path, [&] {
    std::vector<std::string> missing;
    for (const auto& [name, part] : parts_) {
      if (!file.parts.contains(name)) missing.push_back(name);
    }
    expect(missing.empty(), "it lacks the parts {}", missing);
    for (const auto& [name, part] : parts_) {
      try {
        part.set(file.parts.at(name));
      } catch (const InvalidArgument& error) {
        detail::refuse("its part '{}' does not fit: {}", name, error.what());
      }
    }
  });
  return std::move(file.metadata);
}

CheckpointFile load_checkpoint(const std::filesystem::path& path) {
  return detail::reading("load_checkpoint", path, [&] { return split_into_parts(load_with_metadata(path)); });
}

TensorFile load_weights(const std::filesystem::path& path) {
  TensorFile file = load_with_metadata(path);
  if (!file.metadata.contains(version_key)) return file;
  return detail::reading("load_weights", path, [&] {
    CheckpointFile checkpoint = split_into_parts(std::move(file));
    expect(checkpoint.parts.contains("model"), "it is a checkpoint with no part named 'model'");
    return TensorFile{std::move(checkpoint.parts.at("model")), std::move(checkpoint.metadata)};
  });
}

}  // namespace autograd
