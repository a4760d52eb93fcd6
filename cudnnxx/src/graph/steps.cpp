#include "graph/steps.hpp"

#include <algorithm>

#include <cudnnxx/graph/products.hpp>

#include "backend/convolution.hpp"
#include "base/layouts.hpp"
#include "generator/steps.hpp"
#include "planner/filter.hpp"
#include "planner/planner.hpp"
#include "planner/sequence.hpp"

namespace cudnnxx::detail::builder {

namespace {

using generator::Extents;
/// Two factors, then their product.
using Triple = std::array<Layout, 3>;

bool is_product(const Node& node) { return node.multiplies || node.is_grouped; }

/// Whether all of an integer tensor's digits matter: it is an output, or is cast or compared.
bool is_read_whole(const Program& program, std::size_t id) {
  return program.tensors[id].storage != Storage::none || std::ranges::any_of(program.nodes, [&](const Node& node) {
           return std::ranges::count(node.inputs, id) > 0 &&
                  (node.is_cast || program.tensors[node.results[0]].layout.type() == CUDNN_DATA_BOOLEAN);
         });
}

/// Gives a program's products to cuDNN, one by one.
class Products {
 public:
  Products(const Target& target, Policy policy) : target_{target}, policy_{std::move(policy)} {
    policy_.exclude.emplace_back("steps");
    policy_.engine.clear();
  }

  /// Null if cuDNN has no engine for it.
  Term operator()(const Program& program, const Node& node, const Terms& factors) {
    const Tensor& result = program.tensors[node.results[0]];
    if (node.is_grouped) return grouped(factors, result.layout);
    const cudnnDataType_t type = factors[0]->type;
    const cudnnDataType_t sums = type == CUDNN_DATA_INT8 ? CUDNN_DATA_INT32 : CUDNN_DATA_FLOAT;
    const ConvolutionProblem* convolution = node.subject ? std::get_if<ConvolutionProblem>(&*node.subject) : nullptr;
    const auto attempt = [&](cudnnDataType_t from, cudnnDataType_t to, bool is_plain) -> Term {
      const Triple layouts = convolution != nullptr ? images(*convolution, factors, result.layout, from, to)
                                                    : matrices(factors, result.layout, from, to, is_plain);
      const Terms inputs{staged(factors[0], layouts[0]), staged(factors[1], layouts[1])};
      const bool is_output = result.storage == Storage::operand && generator::same_memory(result.layout, layouts[2]) &&
                             result.layout.alignment() == Alignment{};
      // That is the whole program, whose engines have had their turn.
      if (!is_plain && inputs == factors && is_output && program.nodes.size() == 1) return nullptr;
      Policy policy = policy_;
      // Narrower values are exact in TF32, and integer sums must stay exact.
      policy.allow_tf32 |= from != type;
      policy.allow_fft = policy.allow_winograd = false;
      const auto plan = unless_unsupported([&] {
        return make_plan(target_, is_plain ? plain(convolution, layouts) : graph(convolution, layouts), policy);
      });
      if (!plan) return nullptr;
      Numerics used = (*plan)->numerics;
      used.tf32 &= from == type;
      numerics = combined(numerics, used);

      auto ordered = std::make_shared<Sequence>();
      std::vector<Ref> operands = Ref::to_slots(3);
      if (is_plain) std::rotate(operands.begin() + written_slot(convolution), operands.end() - 1, operands.end());
      if (is_plain && convolution == nullptr) std::swap(operands[0], operands[1]);
      ordered->add((*plan)->executable, operands);
      return call(ordered, inputs, layouts[2], is_output ? std::optional{result.slot} : std::nullopt);
    };

    if (is_float8(type)) {
      // bfloat16 holds either kind exactly, for the products and the GPUs that have no engine in FP8.
      Term product = factors[1]->type == type ? attempt(type, sums, false) : nullptr;
      if (!product) product = attempt(CUDNN_DATA_BFLOAT16, sums, false);
      return product ? product : attempt(sums, sums, true);
    }

    // Float holds the sum of 1024 products of int8, and arithmetic would round any longer one to float anyway.
    const bool is_long = type == CUDNN_DATA_INT8 && depth(convolution, factors) > 1024;
    const bool needs_integers = is_long && is_read_whole(program, node.results[0]);
    const cudnnDataType_t wanted = type != CUDNN_DATA_INT8 ? (result.layout.type() == type ? type : sums)
                                   : needs_integers || convolution == nullptr ? sums
                                                                              : CUDNN_DATA_FLOAT;
    Term product = attempt(type, wanted, convolution != nullptr && wanted == type);
    if (product && wanted == type) return product;
    const cudnnDataType_t wide = is_long ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT;
    if (!product) product = attempt(wide, wide, true);
    return product ? convert(sums, product) : nullptr;
  }

  Numerics numerics;

 private:
  Term grouped(const Terms& given, const Layout& result) {
    Builder alone;
    Terms inputs;
    std::vector<Edge> edges;
    for (const char* name : {"x", "weights", "starts"}) {
      const Term& x = given[inputs.size()];
      const std::vector order = inputs.size() == 1 ? std::vector{0, 2, 1} : std::vector{0, 1, 2};
      const Layout layout{x->type, x->dims, generator::packed_strides(x->dims, order), Alignment{}};
      inputs.push_back(staged(x, layout));
      edges.push_back(alone.input({name}, layout));
    }
    const cudnnDataType_t type = result.type() == given[0]->type ? result.type() : CUDNN_DATA_FLOAT;
    const Layout y = alone.output({"y"}, grouped_matmul(edges[0], edges[1], edges[2]), type, nullptr).layout();
    const auto plan = unless_unsupported([&] { return make_plan(target_, problem_of(alone.program()), policy_); });
    if (!plan) return nullptr;
    numerics = combined(numerics, (*plan)->numerics);
    return call((*plan)->executable, inputs, y, std::nullopt);
  }

  static std::ptrdiff_t written_slot(const ConvolutionProblem* convolution) {
    if (convolution == nullptr || convolution->direction == Direction::forward) return output_slot;
    return convolution->direction == Direction::backward_data ? input_slot : filter_slot;
  }

  /// At least as many as the products that one result adds up.
  static std::int64_t depth(const ConvolutionProblem* convolution, const Terms& factors) {
    if (convolution == nullptr) return factors[0]->dims.back();
    const Layout& summed = written_slot(convolution) == filter_slot ? convolution->output : convolution->filter;
    return static_cast<std::int64_t>(summed.count()) / summed.dim(written_slot(convolution) == output_slot ? 0 : 1);
  }

  /// Only channels-last engines change the type.
  static Triple images(const ConvolutionProblem& convolution, const Terms& factors, const Layout& result,
                       cudnnDataType_t from, cudnnDataType_t to) {
    const Order order = from == to ? convolution.filter.order() : Order::channels_last;
    return {packed(from, order, factors[0]->dims), packed(from, order, factors[1]->dims),
            packed(to, order, dims_of(result))};
  }

  /// With the whole batch, and by rows. A matrix product also takes one matrix for all, and a factor by columns, as
  /// the second must be in int8 and FP8.
  static Triple matrices(const Terms& factors, const Layout& result, cudnnDataType_t from, cudnnDataType_t to,
                         bool is_plain) {
    const int rank = result.rank();
    const auto factor = [&](std::size_t which) {
      const generator::Definition& x = *factors[which];
      Extents dims = x.dims;
      if (is_plain || generator::volume(dims) > dims[rank - 2] * dims[rank - 1]) {
        std::copy_n(result.dims().begin(), rank - 2, dims.begin());
      }
      std::vector order = axes_by_stride(packed(from, Order::channels_first, Extents(rank, 2)));
      const bool by_columns = size_of(from) == 1 ? which == 1 : x.strides[rank - 2] < x.strides[rank - 1];
      if (by_columns && !is_plain) std::swap(order[rank - 2], order[rank - 1]);
      return Layout{from, dims, generator::packed_strides(dims, order), Alignment{}};
    };
    return {factor(0), factor(1), packed(to, Order::channels_first, dims_of(result))};
  }

  /// In one type. To a convolution, a batch of matrix products is a filter of one tap for each row of the first
  /// factor, with a group for each matrix.
  static Problem plain(const ConvolutionProblem* given, const Triple& layouts) {
    const auto& [a, b, result] = layouts;
    const cudnnDataType_t type = a.type();
    if (given == nullptr) {
      const std::int64_t rows = a.dim(a.rank() - 2), inner = a.dim(a.rank() - 1), columns = b.dim(b.rank() - 1);
      const std::int64_t batch = static_cast<std::int64_t>(a.count()) / rows / inner;
      const auto image = [&](std::int64_t n, std::int64_t channels, std::int64_t width) {
        return packed(type, Order::channels_first, {n, channels, width});
      };
      return undivided(
          {Direction::forward, Convolution{type, 1, {}, {}, {1}, {1}, batch, ConvolutionMode::cross_correlation},
           image(1, batch * inner, columns), image(batch * rows, inner, 1), image(1, batch * rows, columns)});
    }
    std::vector roles{a, b};
    roles.insert(roles.begin() + written_slot(given), result);
    ConvolutionProblem problem{given->direction, given->convolution, roles[0], roles[1], roles[2]};
    problem.convolution.compute = compute_type(type);
    return undivided(problem);
  }

  static Problem graph(const ConvolutionProblem* convolution, const Triple& layouts) {
    Builder alone;
    const Edge a = alone.input({"a"}, layouts[0]);
    const Edge b = alone.input({"b"}, layouts[1]);
    const Layout& y = layouts[2];
    const auto product = [&] {
      if (convolution == nullptr) return matmul(y.type() == CUDNN_DATA_INT32 ? y.type() : CUDNN_DATA_FLOAT, a, b);
      if (convolution->direction == Direction::forward) return convolve(convolution->convolution, a, b);
      return convolution->direction == Direction::backward_data
                 ? convolve_backward_data(convolution->convolution, b, a, y)
                 : convolve_backward_filter(convolution->convolution, a, b, y);
    };
    alone.output({"y"}, product(), y.type(), nullptr);
    return problem_of(alone.program());
  }

  Target target_;
  Policy policy_;
};

std::vector<generator::Output> outputs_of(const Program& program, Products* products) {
  const auto operand = [&](const Tensor& tensor) {
    return generator::operand(tensor.slot, program.slots[tensor.slot]);
  };
  std::vector<generator::Output> outputs;
  Terms terms(program.tensors.size());
  for (const Node& node : program.nodes) {
    Terms inputs;
    std::vector written = node.results;
    for (const std::size_t id : node.inputs) {
      const Tensor& tensor = program.tensors[id];
      if (tensor.storage == Storage::updated) written.push_back(id);
      if (tensor.storage == Storage::constant) terms[id] = generator::constant(tensor.constant);
      inputs.push_back(terms[id] ? terms[id] : terms[id] = operand(tensor));
    }
    const Term product = products != nullptr && is_product(node) ? (*products)(program, node, inputs) : nullptr;
    const Terms values = product ? Terms{product} : node.define(inputs);
    for (std::size_t i = 0; i < written.size(); ++i) {
      const Tensor& tensor = program.tensors[written[i]];
      if (!program.is_used(written[i])) continue;
      terms[written[i]] = convert(tensor.layout.type(), values[i]);
      if (tensor.storage != Storage::none) outputs.push_back({terms[written[i]], operand(tensor)});
    }
  }
  return outputs;
}

}  // namespace

std::vector<generator::Output> outputs_of(const Program& program) { return outputs_of(program, nullptr); }

std::vector<Candidate> stepwise_candidates(const std::shared_ptr<const Program>& program, const Target& target,
                                           const Policy& policy) {
  const auto build = [program, target, policy](bool calls_cudnn) -> SharedExecutable {
    Products products{target, policy};
    generator::Schedule steps = schedule(outputs_of(*program, calls_cudnn ? &products : nullptr), program->slots.size(),
                                         generator::Purpose::run);
    const std::string code = generator::Steps::compile(steps, target);
    return std::make_shared<generator::Steps>(std::move(steps), code, target, program->slots, products.numerics);
  };
  std::vector<Candidate> candidates{{.name = "steps", .build = std::bind_front(build, true), .is_own = true}};
  if (std::ranges::any_of(program->nodes, is_product)) {
    candidates.push_back(
        {.name = "steps:own", .build = std::bind_front(build, false), .last_resort = true, .is_own = true});
  }
  return candidates;
}

}  // namespace cudnnxx::detail::builder
