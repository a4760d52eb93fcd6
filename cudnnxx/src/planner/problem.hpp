#pragma once

// What an operation gives the planner: its operands, and the candidates that could run it.

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <cudnnxx/detail/layout.hpp>
#include <cudnnxx/element.hpp>
#include <cudnnxx/plan.hpp>
#include <cudnnxx/version.hpp>

#include "base/errors.hpp"

namespace cudnnxx::detail {

/// One pointer for each slot; null for an optional operand that is absent.
using Pointers = std::span<void* const>;

enum class Use {
  read,
  write,           ///< and perhaps read; overlaps no other operand
  write_in_place,  ///< the same, but it may be the very same memory as an operand that is read
  host_scalar,     ///< one value in host memory, read when the run is enqueued
};

/// What an operation expects of one operand.
struct Slot {
  std::string name;
  Layout layout;
  Use use = Use::read;
  /// What a timed search fills it with, where random values from -1 to 1 would not do.
  std::optional<double> sample;
  /// The slots, all read, whose very memory it may be written to.
  std::vector<std::size_t> may_replace;
  /// Whether a check must keep infinities out of it.
  bool is_finite = false;
  /// Whether memory with more elements than the layout is a mistake too.
  bool is_exact = false;
  /// For indices, such as the places where groups start: scratch values must rise from 0, to this at most.
  std::optional<std::int64_t> rises_to;
};

/// Work that is ready to be enqueued. It trusts its operands.
class Executable {
 public:
  virtual ~Executable() = default;
  virtual void run(cudnnHandle_t handle, Pointers operands, void* workspace) const = 0;
  [[nodiscard]] virtual std::size_t workspace_size() const { return 0; }
  /// What it adds to its candidate's, where that is known only once it is built.
  [[nodiscard]] virtual Numerics numerics() const { return {}; }
  /// See `Plan::steps`.
  [[nodiscard]] virtual std::size_t steps() const { return 1; }
};

using SharedExecutable = std::shared_ptr<const Executable>;

/// One way to run a problem, not built yet.
struct Candidate {
  /// Unique within the problem, and the same in every process.
  std::string name;
  Numerics numerics;
  /// Throws an `Error` if the engine refuses the problem.
  std::function<SharedExecutable()> build;
  /// Building it runs a compiler, so a search builds only the first few of these.
  bool compiles = false;
  /// Slow by design, so a search times it only if nothing before it works.
  bool last_resort = false;
  std::vector<Slice> slices;
  /// Why it must not run under any policy.
  std::optional<std::string> fault;
  /// No test vouches for it, so it is checked before it is used.
  bool is_unproven = false;
  /// Our own kernels, which a check would compare with themselves. The engines that it calls are checked one by one.
  bool is_own = false;
  /// It keeps to the target's `multiprocessors`.
  bool is_confined = false;
};

/// A candidate that only carries the reason why it cannot run.
[[nodiscard]] Candidate refusal(std::string reason, std::string name = "graph");

class CacheState;

/// The GPU to plan for: the one behind a handle or, where there is none, a recorded one.
struct Target {
  cudnnHandle_t handle = nullptr;
  Device device{0};
  /// cuDNN's device-properties descriptor. Plans made from it can be inspected, but neither timed nor run.
  cudnnBackendDescriptor_t profile = nullptr;
  /// The compute capability, as 86 for 8.6.
  int architecture = 0;
  Version cudnn = loaded_cudnn_version();
  /// The policy's, in the target that a check is made for.
  Allocator* allocator = nullptr;

  [[nodiscard]] static Target of(HandleView handle);

  /// The policy's, for what takes long to build. May be null.
  CacheState* cache = nullptr;
  /// The policy's, which cuDNN must be told before it lists its engines.
  std::string engine;
  int multiprocessors = 0;
};

/// Runs an engine with these numerics on scratch data, and says what is wrong with its results, if anything.
using Check = std::function<std::optional<std::string>(const Executable&, const Numerics&)>;

struct Problem {
  /// For messages and as the cache key: problems that differ in any way have different descriptions.
  std::string description;
  std::vector<Slot> slots;
  /// Best first, as far as that is known without timing. A timed search may be given more of them.
  std::function<std::vector<Candidate>(const Target&, Search)> candidates;
  /// How many copies of the operands a search rotates among. More than 1 where real runs find the L2 cache cold.
  int operand_sets = 1;
  /// Empty if there is no independent way to compute the results.
  std::function<Check(const Target&)> make_check;
};

struct PlanState {
  std::string description;
  std::vector<Slot> slots;
  SharedExecutable executable;
  std::size_t workspace_size;
  std::string engine;
  Numerics numerics;
  std::optional<double> milliseconds;
  std::vector<Slice> slices;
  Device device;
};

}  // namespace cudnnxx::detail
