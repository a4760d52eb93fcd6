// Orders cuDNN's batch norm kernels, and completes each with the steps that it lacks.

#include "base/layouts.hpp"
#include "classic/elementwise.hpp"
#include "families/batch_norm/classic.hpp"
#include "planner/sequence.hpp"

namespace cudnnxx::detail::batch_norm {

namespace {

void append(std::vector<Candidate>& to, std::vector<Candidate> more) {
  to.insert(to.end(), std::make_move_iterator(more.begin()), std::make_move_iterator(more.end()));
}

Kernel unfused(Kernel kernel) {
  kernel.fusion = BatchNormFusion::none;
  return kernel;
}

/// A kernel without a fusion, followed or preceded by the fusion's steps.
Candidate with_fusion(Candidate plain, const Kernel& kernel) {
  if (kernel.fusion == BatchNormFusion::none) return plain;
  plain.name += ":unfused";
  return wrapped(std::move(plain), [kernel](SharedExecutable engine) {
    const bool adds = kernel.fusion == BatchNormFusion::add_relu;
    auto sequence = std::make_shared<Sequence>();
    std::vector<Ref> refs = Ref::to_slots(slot_count(kernel.pass));
    if (kernel.pass == Pass::backward) {
      const Ref masked = adds ? refs[backward::dz] : sequence->temporary(kernel.data.size_bytes());
      sequence->add(relu_backward(kernel.data), {refs[backward::y], refs[backward::dy], masked});
      refs[backward::dy] = masked;
      sequence->add(std::move(engine), refs);
    } else {
      sequence->add(std::move(engine), refs);
      if (adds) sequence->add(transform(kernel.data, kernel.data, {.beta = 1}), {refs[forward::z], refs[forward::y]});
      sequence->add(relu(kernel.data), {refs[forward::y]});
    }
    return sequence;
  });
}

/// The training pass with its averaging factor fixed, for a caller that has none to pass.
class StatisticsOnly final : public Executable {
 public:
  explicit StatisticsOnly(SharedExecutable training) : training_{std::move(training)} {}

  /// Operands: x, memory for y, any parameter, mean, inv_std.
  void run(cudnnHandle_t handle, Pointers p, void* workspace) const override {
    double factor = 0;
    const std::array<void*, forward::slots> operands{p[0],    nullptr, p[1], p[2], p[2],
                                                     nullptr, nullptr, p[3], p[4], &factor};
    training_->run(handle, operands, workspace);
  }

  [[nodiscard]] std::size_t workspace_size() const override { return training_->workspace_size(); }

 private:
  SharedExecutable training_;
};

SharedExecutable statistics_for(const Kernel& kernel, Target target) {
  target.engine.clear();
  target.multiprocessors = 0;
  Kernel training = unfused(kernel);
  training.pass = Pass::training;
  const std::vector<Candidate> candidates = routes(training, target, Search::heuristics);
  for (const Candidate& candidate : candidates) {
    try {
      return std::make_shared<StatisticsOnly>(candidate.build());
    } catch (const Error&) {
      if (&candidate == &candidates.back()) throw;
    }
  }
  throw NotSupported{"no engine computes the statistics"};
}

/// A kernel that needs every statistic's operand, made to run without those that the caller leaves out.
Candidate with_statistics(Candidate strict, const Kernel& kernel, const Target& target) {
  if (kernel.pass == Pass::inference) return strict;
  return wrapped(std::move(strict), [kernel, target](SharedExecutable engine) {
    auto sequence = std::make_shared<Sequence>();
    std::vector<Ref> refs = Ref::to_slots(slot_count(kernel.pass));
    const auto stand_in = [&](std::initializer_list<std::size_t> slots) {
      for (const std::size_t slot : slots)
        refs[slot] = sequence->slot_or_temporary(slot, kernel.parameters.size_bytes());
    };
    if (kernel.pass == Pass::training) {
      stand_in({forward::running_mean, forward::running_variance, forward::saved_mean, forward::saved_inv_std});
    } else {
      using namespace backward;  // NOLINT(google-build-using-namespace): the slot names
      stand_in({saved_mean, saved_inv_std});
      // dx is not read, so it can take the output that computing the statistics cannot avoid.
      sequence->add(statistics_for(kernel, target),
                    {refs[x], refs[dx], refs[scale], refs[saved_mean], refs[saved_inv_std]}, saved_mean);
    }
    sequence->add(std::move(engine), refs);
    return sequence;
  });
}

/// The same channels-last memory, or memory with one channel, as a single tall sample.
Layout as_one_sample(const Layout& data) {
  return packed(data.type(), data.order(), {1, data.dim(1), data.dim(0) * data.dim(2), 1});
}

/// The classic spatial kernel, on a copy of the data in the other order.
Candidate transposed(const Kernel& kernel, const Target& target) {
  const bool to_first = kernel.data.order() == Order::channels_last;
  const Layout given = to_first ? as_one_sample(kernel.data) : kernel.data;
  const Layout taken = packed(given.type(), to_first ? Order::channels_first : Order::channels_last, dims_of(given));
  Kernel inner = kernel;
  inner.data = to_first ? taken : as_one_sample(taken);

  std::vector<Staging> stagings;
  for (const auto& [slot, use] : data_slots(kernel.pass, kernel.fusion)) stagings.push_back({slot, given, taken, use});
  Candidate candidate = classic_engine(inner, ClassicMode::spatial, target);
  candidate.name = "classic:transposed";
  return staged(std::move(candidate), slot_count(kernel.pass), std::move(stagings));
}

/// Whether persistent mode selects cuDNN's semi-persistent kernel. Unlike the other persistent ones it is as accurate
/// as the spatial kernel, which on such data is 70 times slower.
bool is_semi_persistent(const Kernel& kernel) {
  return kernel.pass != Pass::inference && kernel.data.order() == Order::channels_last &&
         size_of(kernel.data.type()) == 2 && kernel.data.dim(1) % 4 == 0 &&
         kernel.parameters.alignment() == Alignment{};
}

/// The classic kernels that are not slow on this data, and then those that are.
std::pair<std::vector<Candidate>, std::vector<Candidate>> classic_routes(Kernel kernel, const Target& target) {
  const bool channels_last = kernel.data.order() == Order::channels_last;
  if (kernel.data.dim(0) > max_classic_batch) {
    if (!channels_last && kernel.data.dim(1) > 1)
      return {{}, {with_fusion(transposed(unfused(kernel), target), kernel)}};
    kernel.data = as_one_sample(kernel.data);
  }
  const Kernel plain = unfused(kernel);
  const auto classic = [&](ClassicMode mode) { return with_fusion(classic_engine(plain, mode, target), kernel); };
  const auto semi_persistent = [&](const Kernel& variant) {
    return with_statistics(classic_engine(variant, ClassicMode::persistent, target), variant, target);
  };
  if (kernel.pass == Pass::inference) return {{classic(ClassicMode::spatial)}, {}};

  std::vector<Candidate> quick;
  if (is_semi_persistent(kernel)) {
    if (kernel.fusion != BatchNormFusion::none) quick.push_back(semi_persistent(kernel));
    quick.push_back(with_fusion(semi_persistent(plain), kernel));
  }
  if (kernel.options.mode == BatchNormMode::per_activation && kernel.data.dim(2) == 1) {
    quick.push_back(classic(ClassicMode::per_activation));
  }
  if (channels_last) return {quick, {with_fusion(transposed(plain, target), kernel), classic(ClassicMode::spatial)}};
  if (kernel.options.mode == BatchNormMode::spatial_persistent) quick.push_back(classic(ClassicMode::persistent));
  quick.push_back(classic(ClassicMode::spatial));
  return {quick, {}};
}

}  // namespace

std::vector<Candidate> routes(const Kernel& kernel, const Target& target, Search search) {
  // The graph engines take most of a second to compile, so the heuristics take a classic kernel if one is quick.
  auto [candidates, slow] = classic_routes(kernel, target);
  if (search == Search::heuristics && !candidates.empty()) return candidates;

  const auto graph_routes = [&](const Kernel& variant) {
    std::vector<Candidate> engines = graph_engines(variant, target, search);
    for (Candidate& engine : engines) engine = with_statistics(std::move(engine), variant, target);
    return engines;
  };
  if (kernel.fusion != BatchNormFusion::none) append(candidates, graph_routes(kernel));
  for (Candidate& plain : graph_routes(unfused(kernel))) candidates.push_back(with_fusion(std::move(plain), kernel));
  append(candidates, std::move(slow));
  return candidates;
}

}  // namespace cudnnxx::detail::batch_norm
