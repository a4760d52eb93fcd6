#pragma once

#include <concepts>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "autograd/io/safetensors.hpp"

namespace autograd {

/// A module, an optimizer, a schedule, a loss scaler, a loader, or a type of your own with these two members.
template <class T>
concept Stateful = requires(T& object, const StateDict& state) {
  { object.state_dict() } -> std::convertible_to<StateDict>;
  object.load_state_dict(state);
};

/// Saves and restores all that a run needs to go on: the objects that are added, and the random state.
class Checkpoint {
 public:
  /// The version of the format that `save` writes. Every earlier one can be read.
  static constexpr int version = 1;

  /// `device` is the run's. Its random state is kept, and the CPU's.
  explicit Checkpoint(Device device = {});

  /// Adds an object, which must outlive this. Throws InvalidArgument if `name` is empty, is taken or has a slash.
  template <Stateful T>
  Checkpoint& add(std::string name, T& object) {
    return add_part(std::move(name), {[&object] { return object.state_dict(); },
                                      [&object](const StateDict& state) { object.load_state_dict(state); }});
  }

  /// Writes one safetensors file and flushes it. Whatever happens, `path` holds either its old contents or all of the
  /// new ones. Throws FileError.
  void save(const std::filesystem::path& path, const Metadata& metadata = {}) const;

  /// Restores every object from the part of its name, and returns the metadata that was saved. Throws FileError if a
  /// part is missing, before it changes anything, or if an object refuses its part, after those added before it.
  Metadata load(const std::filesystem::path& path) const;

 private:
  struct Part {
    std::function<StateDict()> get;
    std::function<void(const StateDict&)> set;
  };

  Checkpoint& add_part(std::string name, Part part);

  std::vector<std::pair<std::string, Part>> parts_;
};

/// What a checkpoint holds, for use without the objects that wrote it.
struct CheckpointFile {
  std::map<std::string, StateDict, std::less<>> parts;
  Metadata metadata;
};

/// Reads a checkpoint. Throws FileError, also for a version later than this library's.
[[nodiscard]] CheckpointFile load_checkpoint(const std::filesystem::path& path);

/// The weights in a file of either kind: a checkpoint's part "model", or all the tensors of any other safetensors file.
[[nodiscard]] TensorFile load_weights(const std::filesystem::path& path);

}  // namespace autograd
