#include <fmt/ranges.h>

#include <algorithm>

#include <cudnnxx/operations/transform.hpp>

#include "classic/arguments.hpp"
#include "classic/elementwise.hpp"
#include "classic/operation.hpp"
#include "planner/planner.hpp"
#include "planner/rehearsal.hpp"
#include "planner/sequence.hpp"

namespace cudnnxx::detail {

using namespace operations;  // NOLINT(google-build-using-namespace): the vocabulary of every family

namespace {

/// Converts one row. With double on only one side, the type in which cuDNN reads the factors depends on the kernel
/// that the layouts select, and the wrong one gives zeros or NaN. So such conversions are only made here.
class RowConversion final : public Executable {
 public:
  RowConversion(cudnnDataType_t from, cudnnDataType_t to, std::size_t count)
      : from_{flat_if_dense(row(count, from))},
        to_{flat_if_dense(row(count, to))},
        // A row of one counts as a change of format, whose kernel reads doubles if either side is double.
        factors_{count == 1 && to == CUDNN_DATA_DOUBLE ? to : from} {}

  void run(cudnnHandle_t handle, Pointers operands, void* /*workspace*/) const override {
    check(cudnnTransformTensor(handle, factors_.alpha(), from_, operands[0], factors_.beta(), to_, operands[1]),
          "converting a tensor to another type");
  }

 private:
  ClassicTensor from_;
  ClassicTensor to_;
  Factors factors_;
};

/// Converts x to `type` in a copy, and then changes the layout and blends.
SharedExecutable through(cudnnDataType_t type, const Layout& x, const Layout& y, Blending blend) {
  auto sequence = std::make_shared<Sequence>();
  Ref source{.slot = 0};
  const auto step = [&](SharedExecutable executable, const Layout& result) {
    const Ref copy = sequence->temporary(result.size_bytes());
    sequence->add(std::move(executable), {source, copy});
    source = copy;
  };
  const bool is_row = is_dense(x) && x.alignment() == Alignment{};
  const Layout dense = is_row ? x : packed(x.type(), output_order(y), dims_of(x));
  const Layout converted{type, dense.dims(), dense.strides(), Alignment{}};
  if (!is_row) step(transform(x, dense), dense);
  step(std::make_shared<RowConversion>(x.type(), type, x.count()), converted);
  sequence->add(transform(converted, y, blend), {source, {.slot = 1}});
  return sequence;
}

}  // namespace

SharedPlan plan_transform(HandleView handle, const Layout& x, const Layout& y, const Policy& policy, Blending blend) {
  require(std::ranges::equal(x.dims(), y.dims()), "a transform keeps the shape, but x is {} and y is {}", x.dims(),
          y.dims());
  const cudnnDataType_t wide = compute_type(y.type());
  const std::vector slots = unary_slots(Pass::forward, x, y);
  const auto candidates = [&](const Target& target, Search) {
    std::vector<Candidate> all;
    const auto add = [&](const char* name, std::function<SharedExecutable()> build) {
      all.push_back(rehearsed({.name = name, .build = std::move(build)}, target, slots));
    };
    if (compute_type(x.type()) == wide) add("cudnn:direct", [=] { return transform(x, y, blend); });
    if (x.type() != y.type() && x.type() != wide) add("cudnn:converted", [=] { return through(wide, x, y, blend); });
    return all;
  };
  const std::string description =
      fmt::format("transform {} to {}{}", x.to_string(), y.to_string(), blend_suffix(blend));
  return make_plan(handle, {description, slots, candidates}, policy);
}

}  // namespace cudnnxx::detail
