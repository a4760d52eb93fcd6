#include "compile/passes/fuse/sums.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <map>
#include <set>
#include <span>

#include "compile/passes/fuse/joining.hpp"

namespace autograd::detail::passes {
namespace {

using DimSet = Formula::DimSet;
using Fold = Formula::Fold;
using kernels::Function;
/// A node, unless it cannot be written.
using Written = std::optional<std::size_t>;

/// Writes the value of one fold of `from` in `to`, with folds of terms that wait for nothing: the sum of k * x is k
/// times that of x, and the sums of x - m and of its square follow from the moments of x.
class Expansion {
 public:
  Expansion(Formula& to, const Formula& from, std::span<const Formula::Traits> traits, Importer& import,
            const Node& fold)
      : to_(to),
        from_(from),
        import_(import),
        fold_(fold),
        traits_(traits),
        folded_(from.all() & ~fold.array.place.dims()),
        count_(static_cast<double>(from.volume(folded_))) {}

  Written value() {
    const auto divisor = std::bit_cast<double>(fold_.bits);
    Written found;
    if (fold_.fold == Fold::sum) {
      found = map(Function::div, {total(fold_.operands[0]), constant(divisor)});
    } else if (fold_.fold == Fold::squares || fold_.fold == Fold::root) {
      found = map(Function::mul, {distance(fold_.operands[0]), constant(std::sqrt(count_ / divisor))});
      if (fold_.fold == Fold::squares) found = map(Function::square, {found});
    }
    if (!found) return std::nullopt;
    return add_node(to_, {Node::Kind::map, fold_.type, fold_.compute, {*found}, Function::copy});
  }

 private:
  /// Whether node `n` is the same in all of a sum's terms.
  [[nodiscard]] bool is_steady(std::size_t n) const { return (traits_[n].dims & folded_) == 0; }

  /// Whether node `n` is arithmetic in the fold's own precision.
  [[nodiscard]] bool is_open(std::size_t n) const {
    const Node& node = from_.nodes[n];
    return node.kind == Node::Kind::map && node.compute == fold_.compute && is_floating_point(node.type);
  }

  std::size_t constant(double number) { return add_node(to_, {.type = float64, .bits = bits_of(number, float64)}); }

  Written map(Function function, std::initializer_list<Written> operands) {
    Node node{Node::Kind::map, fold_.compute, fold_.compute, {}, function};
    for (const Written& operand : operands) {
      if (!operand) return std::nullopt;
      node.operands.push_back(*operand);
    }
    return add_node(to_, std::move(node));
  }

  std::size_t fold(Fold kind, std::size_t n) {
    Node node{Node::Kind::fold, fold_.compute, fold_.compute, {import_(n)}, {}, kind, fold_.array};
    if (kind == Fold::sum) node.bits = bits_of(1.0, float64);
    return add_node(to_, std::move(node));
  }

  [[nodiscard]] std::size_t unconverted(std::size_t n) const {
    return is_open(n) && from_.nodes[n].function == Function::copy ? unconverted(from_.nodes[n].operands[0]) : n;
  }

  /// Whether node `m` is made of the sum or the mean of `x`. An infinity, which spoils the moments, then gives NaN
  /// anyway.
  [[nodiscard]] bool is_centre(std::size_t m, std::size_t x) const {
    const Node& node = from_.nodes[m];
    if (node.kind == Node::Kind::fold)
      return (node.fold == Fold::sum || node.fold == Fold::mean) && unconverted(node.operands[0]) == unconverted(x);
    constexpr std::array keep_infinity{Function::copy, Function::add, Function::sub, Function::mul, Function::div};
    return is_open(m) && std::ranges::count(keep_infinity, node.function) > 0 && is_centre(node.operands[0], x);
  }

  /// For a node x - m, where m is the centre of x: the mean of that, and the deviation of x. The sum of x would cancel.
  std::pair<Written, Written> moments(std::size_t n) {
    n = unconverted(n);
    const Node& node = from_.nodes[n];
    if (!is_open(n) || fold_.compute != float32) return {};
    const std::size_t x = node.operands.front();
    const std::size_t m = node.operands.back();
    if (node.function != Function::sub || traits_[x].is_late || !is_steady(m) || !is_centre(m, x)) return {};
    return {map(Function::sub, {fold(Fold::mean, x), import_(m)}), fold(Fold::deviation, x)};
  }

  /// The root of the mean square.
  Written distance(std::size_t n) {
    const auto [offset, deviation] = moments(n);
    return map(Function::hypot, {offset, deviation});
  }

  Written total(std::size_t n) {
    // A steady term would cancel against the sum of the others.
    if (is_steady(n) || ++visits_ > 32) return std::nullopt;
    if (!traits_[n].is_late) return fold(Fold::sum, n);
    if (!is_open(n)) return std::nullopt;
    if (const Written offset = moments(n).first) return map(Function::mul, {offset, constant(count_)});
    const Function function = from_.nodes[n].function;
    std::size_t a = from_.nodes[n].operands.front();
    std::size_t b = from_.nodes[n].operands.back();
    if (function == Function::square || (function == Function::mul && a == b))
      return map(Function::mul, {map(Function::square, {distance(a)}), constant(count_)});
    if (function == Function::copy || function == Function::neg) return map(function, {total(a)});
    if (function == Function::add || function == Function::sub) return map(function, {total(a), total(b)});
    if (function == Function::mul && is_steady(a)) std::swap(a, b);
    const bool scales = (function == Function::mul || function == Function::div) && is_steady(b);
    return scales ? map(function, {total(a), import_(b)}) : std::nullopt;
  }

  Formula& to_;
  const Formula& from_;
  Importer& import_;
  const Node& fold_;
  std::span<const Formula::Traits> traits_;
  DimSet folded_;
  double count_;
  int visits_ = 0;  ///< A term that is used twice is expanded twice.
};

/// Takes out of the sums of `later` what waits for those of `earlier`. Gives one formula for both, and another for what
/// `later` writes at every point, which still has to wait.
std::vector<Formula> without_waiting(const Formula& earlier, const Formula& later) {
  Formula sums = later;
  Formula rest = later;
  const auto is_whole = [&](const Formula::Output& output) { return output.array.place.dims() == later.all(); };
  std::erase_if(sums.outputs, is_whole);
  std::erase_if(rest.outputs, std::not_fn(is_whole));
  std::optional<Formula> both = joined(earlier, sums);
  if (!both || settle(*both)) return {};

  const std::vector<Formula::Traits> traits = both->traits();
  Formula expanded{.sizes = both->sizes, .outputs = both->outputs};
  Importer import{expanded, *both};
  for (std::size_t n = 0; n < traits.size(); ++n) {
    const Node& node = both->nodes[n];
    if (!both->folds_down(node) || !traits[node.operands[0]].is_late) continue;
    import.known[n] = Expansion{expanded, *both, traits, import, node}.value();
    if (!import.known[n]) return {};
  }
  for (Formula::Output& output : expanded.outputs) output.node = import(output.node);
  if (!settle(expanded) || !settle(rest)) return {};
  return rest.outputs.empty() ? std::vector{expanded} : std::vector{expanded, rest};
}

/// Has the sums of `first` stop at the dimensions `shared`, and takes from it the outputs that wait for them. Those
/// make the result, which reads the partial sums from new buffers.
std::optional<Formula> second_stage(Rewriter& trace, Formula& first, DimSet shared) {
  const Formula whole = first;
  Formula second{.sizes = whole.sizes};
  Formula::Affine place{0, Shape(whole.sizes.size())};
  std::int64_t elements = 1;
  for (std::size_t d = whole.sizes.size(); d-- > 0;) {
    if (((shared >> d) & 1U) != 0) second.sizes[d] = 1;
    if (second.sizes[d] > 1) place.strides[d] = std::exchange(elements, elements * whole.sizes[d]);
  }

  first.outputs.clear();
  Importer import{second, whole};
  std::vector<bool> waits(whole.nodes.size());
  for (std::size_t n = 0; n < waits.size(); ++n) {
    Node node = whole.nodes[n];
    waits[n] = std::ranges::any_of(node.operands, [&](std::size_t operand) { return waits[operand]; });
    if (node.kind != Node::Kind::fold) continue;
    if (waits[n]) return std::nullopt;
    const DimSet kept = node.array.place.dims();
    waits[n] = node.fold == Fold::sum && (kept & shared) == 0 && kept != place.dims();
    if (!waits[n]) continue;
    first.nodes[n].type = node.compute;
    first.nodes[n].array.place = place;
    first.nodes[n].bits = bits_of(1.0, float64);
    const Formula::Array partial{trace.add_buffer({elements * element_size(node.compute)}), place};
    first.outputs.push_back({n, partial});
    node.operands = {add_node(second, {.kind = Node::Kind::read, .type = node.compute, .array = partial})};
    import.known[n] = add_node(second, std::move(node));
  }
  const std::size_t own_nodes = second.nodes.size();
  for (const auto& [node, array, is_update] : whole.outputs)
    (waits[node] ? second : first).outputs.push_back({waits[node] ? import(node) : node, array, is_update});

  bool is_small = !second.outputs.empty();
  second.for_each_affine([&](const Formula::Affine& affine) { is_small &= (affine.dims() & shared) == 0; });
  for (const Node& node : std::span{second.nodes}.subspan(own_nodes)) is_small &= node.kind < Node::Kind::fold;
  return is_small ? std::optional{second} : std::nullopt;
}

/// For sums over different dimensions: a formula that stops them all at those that they share, and then small ones that
/// finish them.
std::vector<Formula> in_two_stages(Rewriter& trace, const Formula& earlier, const Formula& later) {
  std::optional<Formula> both = joined(earlier, later);
  if (!both || settle(*both)) return {};
  const Formula& formula = *both;
  // With fewer terms to each, the partial sums would be about as large as the data.
  constexpr std::int64_t fewest_terms = 32;
  // The folds along a row and down all rows may have no dimension in common, but a third can join either.
  std::set<DimSet> choices;
  DimSet common = formula.all();
  for (const Node& node : formula.nodes) {
    if (node.kind == Node::Kind::fold) common &= *choices.insert(formula.all() & ~node.array.place.dims()).first;
  }
  choices.insert(common);

  for (const DimSet shared : choices) {
    if (formula.volume(shared) < fewest_terms) continue;
    std::vector stages{formula};
    const std::optional<Formula> second = second_stage(trace, stages[0], shared);
    if (!second) continue;
    std::map<DimSet, std::vector<Formula::Output>> by_kept;
    for (const Formula::Output& output : second->outputs) by_kept[output.array.place.dims()].push_back(output);
    for (const auto& [kept, outputs] : by_kept) stages.emplace_back(*second).outputs = outputs;
    if (std::ranges::all_of(stages, settle)) return stages;
  }
  return {};
}

}  // namespace

bool share_pass(Rewriter& trace, StepId first, StepId second) {
  const std::optional<Formula> earlier = formula_of(trace, first);
  const std::optional<Formula> later = formula_of(trace, second);
  if (!earlier || !later || earlier->volume(earlier->all()) != later->volume(later->all())) return false;
  std::vector<Formula> formulas = without_waiting(*earlier, *later);
  if (formulas.empty()) formulas = in_two_stages(trace, *earlier, *later);
  std::vector<Step> steps;
  for (const Formula& formula : formulas) {
    const Step step = step_of(trace, formula);
    // Each was written to read the values from before any of them.
    for (const Value& input : step.inputs) {
      const auto updates = [&](const Step& other) { return other.reads(input.buffer) && other.writes(input.buffer); };
      if (std::ranges::any_of(steps, updates)) return false;
    }
    steps.push_back(step);
  }
  const StepId id = trace.newest() + 1;
  if (steps.empty() || !trace.replace_steps({first, second}, std::move(steps))) return false;
  prune(trace, id, formulas[0]);
  return true;
}

}  // namespace autograd::detail::passes
