#pragma once

// Runs a graph on the policy's engine and on every precompiled one, and compares the outputs with a reference. With
// CUDNNXX_TEST_EVERY_ENGINE set, also on the other engines that compile at run time, which take seconds each.

#include <map>
#include <optional>
#include <string>

#include <cudnnxx/graph.hpp>

#include "model.hpp"
#include "support/test.hpp"

namespace testing {

/// The operands of graphs that need no names of their own.
template <class T, class Y = T>
struct Plain {
  cx::In<T> a, b, c;
  cx::Out<Y> y;
};

/// Packed by rows.
template <class T, int Rank>
cx::TensorDescriptor<T, cx::Strided<Rank>> rows(const cx::Dims<Rank>& dims) {
  cx::Dims<Rank> strides = cx::Dims<Rank>::filled(1);
  for (int axis = Rank - 1; axis > 0; --axis) strides[axis - 1] = strides[axis] * dims[axis];
  return {dims, strides};
}

/// Operands go by the names of their fields. Inputs start as random values from -1 to 1, or over all of int8.
class Trial {
 public:
  /// The graph must outlive the trial.
  template <class Operands>
  explicit Trial(const cg::Graph<Operands>& graph) : Trial{cx::detail::Access::erased(graph)} {}
  explicit Trial(const cx::detail::builder::Builder& graph);

  /// What the operand holds before a run.
  HostTensor& operator[](const std::string& name) { return inputs_.at(name); }
  void randomize(const std::string& name, double low, double high);

  /// The tolerance is by default that of the output's type.
  void expect(const std::string& name, const HostTensor& values, std::optional<double> tolerance = {});
  /// Fails if there is no engine, or if the best configuration of one of them misses an expectation.
  void check(cx::Policy policy = {});

  /// What the last run wrote.
  [[nodiscard]] const HostTensor& output(const std::string& name) const { return outputs_.at(name); }
  [[nodiscard]] Shape dims(const std::string& name) const;

 private:
  [[nodiscard]] const cx::detail::Layout& layout(const std::string& name) const;
  void run(const cx::detail::SharedPlan& state);

  const cx::detail::builder::Builder& graph_;
  std::map<std::string, HostTensor> inputs_, outputs_;
  std::map<std::string, std::pair<HostTensor, double>> expected_;
};

}  // namespace testing
