#pragma once

// A graph as the compiled core keeps it. Each operation validates its inputs, infers its results and adds a Node,
// which can give itself to cuDNN and say what it computes.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <cudnnxx/graph/builder.hpp>

#include "backend/graph.hpp"
#include "base/errors.hpp"
#include "generator/term.hpp"
#include "planner/faults.hpp"

namespace cudnnxx::detail::builder {

using backend::Descriptor;
using generator::Term;
using Terms = std::vector<Term>;

enum class Storage {
  none,      ///< between two operations
  operand,   ///< an input or an output
  updated,   ///< read and then written by one operation
  number,    ///< in host memory
  constant,  ///< fixed when planning
  dropped,   ///< written nowhere, though an engine wants to see it computed
};

struct Tensor {
  Layout layout;
  Storage storage = Storage::none;
  std::size_t slot = 0;
  double constant = 0;
  /// An operation took it, but has no need of it.
  bool is_needless = false;
  /// If it is ragged, the tensor that says where each place in its batch starts.
  std::optional<std::size_t> starts;

  /// Whether it has one value and no rank of its own.
  [[nodiscard]] bool is_number() const noexcept { return storage == Storage::number || storage == Storage::constant; }
};

/// A node's tensors as cuDNN's descriptors, while it is lowered.
class Site {
 public:
  virtual ~Site() = default;

  [[nodiscard]] virtual Descriptor input(std::size_t index) = 0;
  /// A result that nothing uses goes to the workspace, so ask for one that is optional only if it `is_used`.
  [[nodiscard]] virtual Descriptor result(std::size_t index) = 0;
  [[nodiscard]] virtual bool is_used(std::size_t result) const = 0;
  /// The memory of an `updated` input again, as a tensor to write.
  [[nodiscard]] virtual Descriptor update(std::size_t input) = 0;
  /// An int64 constant.
  [[nodiscard]] virtual Descriptor integer(std::int64_t value) = 0;
  /// Where an axis of the first result is, now that its dimensions are as cuDNN wants them.
  [[nodiscard]] virtual int axis(int axis) const = 0;
};

/// What an operation's axes mean to cuDNN. A graph is arranged by the last of these that it has.
enum class Axes {
  any,      ///< nothing, so they can be reordered and merged
  reduced,  ///< the same, in a reduction
  fixed,    ///< their order counts
  images,   ///< N, C and space
};

struct Node {
  /// With every parameter, since it is part of the cache key.
  std::string name;
  /// Empty for one that cuDNN is never given.
  std::function<Descriptor(Site&)> lower;
  Axes axes = Axes::any;
  /// It may run on tensor cores, which round float inputs.
  bool multiplies = false;
  /// A product whose third input divides the rows of the first among the matrices of the second.
  bool is_grouped = false;
  /// It only converts or copies its input.
  bool is_cast = false;
  /// What the table of known faults takes it for.
  std::optional<Subject> subject;
  bool normalizes = false;
  bool resamples = false;
  /// The axis whose positions it gives, if it does.
  std::optional<int> counted_axis;
  /// A result that must not be used, and why.
  std::optional<std::pair<std::size_t, std::string_view>> unusable;
  /// Its results from its inputs, then the new values of the inputs that it updates. A graph's steps are made of these,
  /// and its engines are checked against them.
  std::function<Terms(const Terms&)> define;
  std::vector<std::size_t> inputs;
  std::vector<std::size_t> results;

  /// Its name without its parameters.
  [[nodiscard]] std::string kind() const;
};

class Program {
 public:
  std::vector<Tensor> tensors;
  /// Each after those that it depends on.
  std::vector<Node> nodes;
  std::vector<Slot> slots;
  /// One for each slot.
  std::vector<Reader> readers;
  /// The slots whose numbers must be from 0 to 1.
  std::vector<std::size_t> averaging_factors;

  /// How many inputs of nodes the tensor is.
  [[nodiscard]] std::size_t uses(std::size_t tensor) const;
  /// Whether it is an operand or is read.
  [[nodiscard]] bool is_used(std::size_t tensor) const;
  [[nodiscard]] bool has_images() const;
  /// One line that tells this program from any other.
  [[nodiscard]] std::string to_string() const;
};

/// Adds a node to its inputs' program, and gives its results. Throws `InvalidArgument` unless they share one.
std::vector<Edge> add_node(Node node, const std::vector<Edge>& inputs, const std::vector<Layout>& results);

/// x in `type`, as a new tensor even if it has that type already.
Edge copy(cudnnDataType_t type, const Edge& x);

[[nodiscard]] inline std::vector<int> axes_by_stride(const Layout& layout) {
  return generator::axes_by_stride(layout.strides());
}

/// A packed layout whose dimensions lie in memory in the order of the model's.
[[nodiscard]] Layout like(const Layout& model, cudnnDataType_t type, Ints dims);

/// A float for each channel of `images`.
[[nodiscard]] Layout per_channel(const Layout& images);

/// Throws `InvalidArgument`, naming the operation and its argument, unless the dimensions are those expected.
void require_dims(std::string_view operation, std::string_view argument, const Edge& value, Ints expected);

/// What the planner takes. Throws `InvalidArgument` if the program has no output, or something that reaches none.
/// The policy is for the products that its steps give to cuDNN.
[[nodiscard]] Problem problem_of(const Program& program, const Policy& policy = {});

}  // namespace cudnnxx::detail::builder
