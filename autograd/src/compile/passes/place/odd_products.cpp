// cuBLASLt's fast kernels need each operand's innermost size to be a multiple of 8, and its others take three times as
// long. So such a product is made larger. The rows and columns that it gains hold anything, and the terms are zeros.
#include <algorithm>

#include "compile/passes/passes.hpp"
#include "compile/passes/place/spread.hpp"
#include "ops/elementwise/copy.hpp"
#include "ops/linear/matmul.hpp"

namespace autograd::detail::passes {
namespace {

std::int64_t rounded_up(std::int64_t size) { return kernels::ceil_div(size, 8) * 8; }

/// For a, b and c: which of the sizes m, n and k its rows and its columns have, and which it lacks.
enum Size : std::uint8_t { m, n, k };
constexpr std::array<std::array<Size, 3>, 3> sizes_of{{{m, k, n}, {k, n, m}, {m, n, k}}};

Value& matrix_of(Step& product, std::size_t which) { return which < 2 ? product.inputs[which] : product.outputs[0]; }

/// Packed in the order of `given`, with room for its last two sizes to be rounded up.
Layout with_room(const Layout& given) {
  Layout room = given;
  for (std::size_t d = std::max<std::size_t>(given.shape.size(), 2) - 2; d < given.shape.size(); ++d)
    room.shape[d] = rounded_up(room.shape[d]);
  return dense_like(room);
}

class Enlarger {
 public:
  explicit Enlarger(Rewriter& trace) : trace_(trace) {}

  void enlarge(StepId id) {
    Step product = trace_.step(id);
    const MatmulCall::Problem p = Matmul::problem(product.inputs[0].layout, product.inputs[1].layout, false);
    const std::array sizes{p.m, p.n, p.k};
    const std::array grows{p.m % 8 != 0 && p.a.column_major, p.n % 8 != 0,
                           p.k % 8 != 0 && (!p.a.column_major || p.b.column_major)};
    if (std::ranges::min(sizes) < 2 || !trace_.pays(is_half(p.dtype) && p.batch * p.m * p.n * p.k >= least_work))
      return;
    std::vector<std::size_t> growing;
    for (std::size_t which = 0; which < 3; ++which) {
      const auto [rows, columns, other] = sizes_of.at(which);
      if (!grows.at(rows) && !grows.at(columns)) continue;
      growing.push_back(which);
      const Value& matrix = matrix_of(product, which);
      if (!has_room(matrix) && !spread(matrix, SIZE_MAX) &&
          (matrix.layout.is_expanded() || !trace_.pays(sizes.at(other) >= terms_for_a_copy))) {
        return;
      }
    }
    if (growing.empty()) return;
    for (const std::size_t which : growing) make_room(matrix_of(product = trace_.step(id), which));

    std::vector<Step> steps;
    std::optional<Step> last;
    product = trace_.step(id);
    for (const std::size_t which : growing) {
      Value& matrix = matrix_of(product, which);
      if (!has_room(matrix)) which < 2 ? steps.emplace_back(stage(matrix, true)) : last.emplace(stage(matrix, false));
      const Value given = matrix;
      for (std::size_t side = 0; side < 2; ++side) {
        const Size size = sizes_of.at(which).at(side);
        const std::size_t d = given.layout.shape.size() - 2 + side;
        if (!grows.at(size)) continue;
        matrix.layout.shape[d] = rounded_up(sizes.at(size));
        if (size != k) continue;
        Value zeros = given;
        zeros.layout.offset += p.k * zeros.layout.strides[d];
        zeros.layout.shape[d] = rounded_up(p.k) - p.k;
        steps.push_back({std::make_shared<const Pointwise>(filling(p.dtype, 0)), {}, {zeros}});
      }
    }
    if (grows[n] && product.inputs.size() > 2) {
      steps.push_back(stage(product.inputs[2], true));
      product.inputs[2].layout.shape = {rounded_up(p.n)};
    }
    steps.push_back(product);
    if (last) steps.push_back(*last);
    trace_.replace_steps({id}, std::move(steps));
  }

 private:
  /// A copy costs what so many terms save for each of its elements.
  static constexpr std::int64_t terms_for_a_copy = 512;
  static constexpr std::int64_t least_work = 1 << 27;

  [[nodiscard]] bool has_room(const Value& matrix) const {
    const auto found = spread_.find(matrix.buffer);
    return found != spread_.end() && matrix.layout.offset == 0 && found->second == in_memory(matrix.layout);
  }

  static Shape in_memory(const Layout& layout) {
    Shape sizes;
    for (const std::int64_t d : layout.order()) sizes.push_back(layout.shape[d]);
    return sizes;
  }

  [[nodiscard]] std::optional<std::map<StepId, Step>> spread(const Value& matrix, std::size_t to) const {
    const Layout& layout = matrix.layout;
    const Shape sizes = in_memory(layout);
    if (!layout.is_dense() || matrix.bytes() != trace_.buffer(matrix).bytes ||
        (sizes.size() > 2 && layout.order()[0] != 0))
      return std::nullopt;
    const std::int64_t lines = sizes.end()[-2];
    const std::int64_t pitch = rounded_up(sizes.back());
    return spread_users(trace_, matrix, {{sizes.back(), pitch}, {lines * pitch, rounded_up(lines) * pitch}}, to);
  }

  void make_room(const Value& matrix) {
    if (has_room(matrix)) return;
    const std::size_t to = trace_.add_buffer({Value{0, with_room(matrix.layout)}.bytes()});
    std::optional changed = spread(matrix, to);
    if (!changed) return;
    spread_[to] = in_memory(matrix.layout);
    for (auto& [id, step] : *changed) trace_.amend(id, std::move(step));
  }

  /// Makes `value` one that has room, and gives the step that copies the old one to it, or else it to the old one.
  Step stage(Value& value, bool is_input) {
    const Value given = value;
    value.layout = with_room(given.layout);
    value.buffer = trace_.add_buffer({value.bytes()});
    value.layout.shape = given.layout.shape;
    const DType type = given.layout.dtype;
    return {std::make_shared<const Pointwise>(conversion(type, type)),
            {is_input ? given : value},
            {is_input ? value : given}};
  }

  Rewriter& trace_;
  std::map<std::size_t, Shape> spread_;  ///< The sizes of the matrices in each buffer that has room, in memory order.
};

}  // namespace

void enlarge_odd_products(Rewriter& trace) {
  Enlarger enlarger{trace};
  trace.for_each<Matmul>([&](const Match<Matmul>& step) { enlarger.enlarge(step.id); });
}

}  // namespace autograd::detail::passes
