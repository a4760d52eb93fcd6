#pragma once

#include "graph/program.hpp"

namespace cudnnxx::detail::builder {

/// Gives a program's tensors the dimensions that cuDNN wants, over the same memory: three at least, and four of
/// images. Its pointwise engines think in batches of matrices, and take few shapes and layouts of other kinds. So where
/// axes mean nothing, they are put in their order in memory and merged into three.
class Arrangement {
 public:
  explicit Arrangement(const Program& program);

  [[nodiscard]] Layout of(const Layout& layout) const;
  /// Where an axis of the layout goes.
  [[nodiscard]] int position(const Layout& layout, int axis) const;

 private:
  Axes axes_;
  /// The axes that become one, outermost first. Empty if the tensors keep their axes.
  std::vector<std::vector<int>> groups_;
};

}  // namespace cudnnxx::detail::builder
