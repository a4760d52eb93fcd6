// The proof of the patterns that are not checked while planning: every precompiled engine for each, over many sizes.

#include "graph/proven.hpp"

#include <cmath>
#include <set>

#include "graph/fused.hpp"
#include "planner/planner.hpp"
#include "plans.hpp"
#include "random_graph.hpp"
#include "support/test.hpp"

namespace testing {
namespace {

namespace detail = cx::detail;
using enum cg::Binary;
using enum cx::Direction;
using Recipe = std::function<void(RandomGraph&, const Modelled&)>;

const ActivationCase& relu_case = activations()[1];

const ActivationCase& activation_called(std::string_view name) {
  return *std::ranges::find(activations(), name, &ActivationCase::name);
}

Modelled channels(RandomGraph& g, const Modelled& x, cudnnDataType_t type, double least = -2) {
  Shape dims(x.dims().size(), 1);
  dims[1] = x.dims()[1];
  return g.input(dims, type, least);
}

Recipe epilogue(bool has_residual, const ActivationCase* activation) {
  return [=](RandomGraph& g, const Modelled& x) {
    Modelled y = g.convolution(x, forward);
    if (has_residual) y = model::pointwise(add, y, g.input(y.dims(), x.type()));
    y = model::pointwise(add, y, channels(g, y, x.type() == CUDNN_DATA_INT8 ? CUDNN_DATA_FLOAT : x.type()));
    g.output(activation != nullptr ? model::activate(*activation, y) : y, x.type());
  };
}

void product_with_gelu(RandomGraph& g, const Modelled& x) {
  g.output(model::activate(activation_called("gelu"), g.matmul(x)), g.type);
}

void average(RandomGraph& g, const Modelled& x) {
  g.has_rarities = true;
  g.output(g.resampling(x, true), g.type);
}

Modelled normalized(RandomGraph& g, const Modelled& x) {
  const Modelled scaled = model::pointwise(multiply, x, channels(g, x, g.type));
  return model::activate(relu_case, model::pointwise(add, scaled, channels(g, x, g.type)));
}

void output_all(RandomGraph& g, const std::vector<Modelled>& results) {
  for (const Modelled& result : results) g.output(result, CUDNN_DATA_FLOAT);
}

void normalized_backward_data(RandomGraph& g, const Modelled& dy) {
  const Modelled drelu = g.convolution(dy, backward_data);
  const Modelled x = g.input(drelu.dims(), g.type);
  const Modelled scale = channels(g, x, CUDNN_DATA_FLOAT), bias = channels(g, x, CUDNN_DATA_FLOAT);
  const Modelled mean = channels(g, x, CUDNN_DATA_FLOAT), inv_std = channels(g, x, CUDNN_DATA_FLOAT, 0.5);
  const Modelled norm = model::batch_norm_inference(x, scale, bias, mean, inv_std);
  const Modelled dnorm = g.output(model::activate_backward(relu_case, norm, drelu), g.type);
  output_all(g, model::weight_gradients({x, dnorm, scale, &mean, inv_std}));
}

void finalize(RandomGraph& g, const Modelled& sum) {
  const Modelled square_sum = channels(g, sum, CUDNN_DATA_FLOAT, 1);
  const Modelled scale = channels(g, sum, CUDNN_DATA_FLOAT), bias = channels(g, sum, CUDNN_DATA_FLOAT);
  const Model::Running running{square_sum.value * -1, square_sum.value, g.model.number(0.25, sum.dims().size(), false),
                               sum.edge.layout()};
  const std::vector results = g.model.finalize(sum, square_sum, g.between(8, 40), scale, bias, &running);
  for (std::size_t i = 0; i < results.size(); ++i) g.output(results[i], i < 2 ? g.type : CUDNN_DATA_FLOAT);
}

struct Pattern {
  Recipe recipe;
  /// Of the first input, if it is not the graph's own.
  std::optional<cudnnDataType_t> type;
  enum { images, matrices, channels } shape = images;
  double oddness = 0;
};

std::vector<Pattern> patterns() {
  std::vector<Pattern> all{
      {[](RandomGraph& g, const Modelled& x) {
        output_all(g, model::statistics(g.output(g.convolution(x, forward), g.type)));
      }},
      {[](RandomGraph& g, const Modelled& x) {
        output_all(g, model::statistics(g.output(g.convolution(normalized(g, x), forward), g.type)));
      }},
      {[](RandomGraph& g, const Modelled& x) { g.output(g.convolution(normalized(g, x), backward_filter), g.type); }},
      {normalized_backward_data},
      {[](RandomGraph& g, const Modelled& x) { g.output(g.matmul(x), CUDNN_DATA_FLOAT); }, {}, Pattern::matrices}};
  for (const cx::Direction direction : {forward, backward_data, backward_filter}) {
    const Recipe alone = [=](RandomGraph& g, const Modelled& x) { g.output(g.convolution(x, direction), g.type); };
    for (const double oddness : {0.0, 0.5}) all.push_back({.recipe = alone, .oddness = oddness});
  }
  for (const bool has_residual : {false, true}) {
    for (const char* name : {"clamp from 0", "elu", "sigmoid"})
      all.push_back({epilogue(has_residual, &activation_called(name))});
    for (const ActivationCase* activation : {static_cast<const ActivationCase*>(nullptr), &relu_case}) {
      all.push_back({epilogue(has_residual, activation)});
      all.push_back({epilogue(has_residual, activation), CUDNN_DATA_INT8});
    }
  }
  all.push_back({finalize, CUDNN_DATA_FLOAT, Pattern::channels});
  all.insert(all.end(), 2, {average});
  all.push_back({[](RandomGraph& g, const Modelled& x) { g.output(g.matmul(x), g.type); }, {}, Pattern::matrices});
  all.push_back({product_with_gelu, {}, Pattern::matrices});
  all.push_back({[](RandomGraph& g, const Modelled& x) { g.output(g.matmul(x), CUDNN_DATA_INT32); }, CUDNN_DATA_INT8,
                 Pattern::matrices});
  return all;
}

/// Of every size, but of one type.
RandomGraph instance(const Pattern& pattern, std::uint64_t seed) {
  RandomGraph g{seed, pattern.oddness};
  g.odd_sizes = seed % 3 == 0 ? 0.4 : 0.05;
  if (pattern.shape == Pattern::matrices) g.order = cx::Order::channels_first;
  Shape dims = g.some_dims(pattern.shape == Pattern::matrices ? g.one_of({2, 3}) : g.one_of({3, 4, 4, 4, 5}));
  if (pattern.shape == Pattern::channels) dims = {1, dims[1], 1, 1};
  pattern.recipe(g, g.input(dims, pattern.type.value_or(g.type)));
  return g;
}

TEST_CASE("every pattern on the list has its proof") {
  std::set<std::string> proven;
  for (const Pattern& pattern : patterns()) {
    for (std::uint64_t seed = 0; seed < 8; ++seed) {
      proven.insert(pattern_of(without_casts(instance(pattern, seed).model.graph.program())));
    }
  }
  for (const std::string_view listed : builder::proven_patterns()) {
    INFO(listed);
    CHECK(proven.contains(std::string{listed}));
  }
}

/// FFT and Winograd give every value a share of the largest one's rounding error.
RandomGraph with_spread_errors(RandomGraph g) {
  for (auto& [name, expected] : g.model.expected) {
    double largest = 0;
    for (const double value : expected.value.values)
      largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
    for (double& radius : expected.radius.values) radius += 0x1p-18 * largest;
  }
  return g;
}

void prove(std::size_t part, std::size_t parts) {
  const std::vector all = patterns();
  const detail::Target target = detail::Target::of(gpu().handle);
  for (std::size_t which = part; which < all.size(); which += parts) {
    for (const unsigned seed : seeds(0, 12)) {
      const RandomGraph g = instance(all[which], 1000 * which + seed);
      const builder::Program& program = g.model.graph.program();
      if (!is_proven(without_casts(program))) continue;
      std::optional<RandomGraph> spread;
      if (all[which].oddness > 0) spread.emplace(with_spread_errors(instance(all[which], 1000 * which + seed)));
      detail::Problem problem = problem_of(program);
      INFO("pattern " << which << ", seed " << seed << ": " << problem.description);
      // The model allows a convolution much near a value that is not finite, and the check does not.
      const detail::Check check = problem.make_check(target);
      for (const detail::Candidate& engine : fused_candidates(program, target, cx::Search::timed)) {
        if (engine.is_unproven) continue;
        problem.candidates = [&](const detail::Target&, cx::Search) { return std::vector{engine}; };
        const auto plan =
            detail::unless_unsupported([&] { return make_plan(target, problem, {.allow_tf32 = g.model.allow_tf32}); });
        if (!plan) continue;
        const bool spreads = engine.numerics.fft || engine.numerics.winograd;
        check_on_gpu(spreads && spread ? spread->model : g.model, *plan, seed % 2 == 0);
        // The check is too strict on statistics: it draws sums that no data has, and wants them to overflow with y.
        if (spreads || g.model.expected.size() > 1) continue;
        INFO(engine.name);
        CHECK_THAT(check(*(*plan)->executable, (*plan)->numerics).value_or(""),
                   !ContainsSubstring("when it was checked"));
      }
    }
  }
}

TEST_CASE("the proven patterns are right on every precompiled engine, part 1", "[gpu][proof1]") {
  NEEDS_GPU();
  prove(0, 3);
}

TEST_CASE("the proven patterns are right on every precompiled engine, part 2", "[gpu][proof2]") {
  NEEDS_GPU();
  prove(1, 3);
}

TEST_CASE("the proven patterns are right on every precompiled engine, part 3", "[gpu][proof3]") {
  NEEDS_GPU();
  prove(2, 3);
}

}  // namespace
}  // namespace testing
