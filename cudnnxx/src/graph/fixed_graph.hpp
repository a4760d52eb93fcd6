#pragma once

#include <memory>
#include <vector>

#include "graph/program.hpp"

namespace cudnnxx::detail::builder {

/// A program on a family's own slots, for the engines that recognise a graph by its exact form. Nodes are added to its
/// edges as to any graph's, and cuDNN gets them as they stand: nothing is folded, checked or split into steps.
class FixedGraph {
 public:
  explicit FixedGraph(std::size_t slots);

  [[nodiscard]] Edge input(std::size_t slot, const Layout& layout, Storage storage = Storage::operand);
  /// One tensor, however many nodes read it.
  [[nodiscard]] Edge constant(double value, cudnnDataType_t type = CUDNN_DATA_FLOAT);
  /// Has the node that computes `result` write it to the slot.
  Edge output(std::size_t slot, const Layout& layout, const Edge& result);
  /// Has the node that computes `result` give it in this type and with these strides.
  Edge as(const Layout& layout, const Edge& result);
  /// Has each place in x's batch start at the element that `starts` gives, whatever x's first stride says.
  Edge ragged(const Edge& x, const Edge& starts);
  /// Keeps a result that nothing reads out of memory.
  void drop(const Edge& result);
  /// Passes the constants and numbers so far as doubles.
  void widen_numbers();

  [[nodiscard]] std::vector<Candidate> candidates(const Target& target, Search search) const;

 private:
  Edge add(const Tensor& tensor);

  std::shared_ptr<Program> program_ = std::make_shared<Program>();
};

}  // namespace cudnnxx::detail::builder
