#include <cudnnxx/operations/rnn.hpp>

#include "base/check.hpp"
#include "device/gpu/typed.hpp"
#include "device/recurrent_call.hpp"

namespace autograd::detail::gpu {
namespace {

using RecurrentPass = RecurrentCall::Pass;

/// Gives a call's pointers their types and lengths.
template <class T, cx::RnnCell Cell>
struct RecurrentSpans {
  cx::RnnSizes sizes;
  RecurrentCall::Plan plan;

  [[nodiscard]] auto x(void* data) const { return span_of<T>(data, sizes.x); }
  [[nodiscard]] auto y(void* data) const { return span_of<T>(data, sizes.y); }
  [[nodiscard]] auto h(void* data) const { return span_of<T>(data, sizes.h); }
  [[nodiscard]] auto weights(void* data) const { return span_of<T>(data, plan.weights); }
  [[nodiscard]] auto reserve(void* data) const { return span_of<std::byte>(data, plan.reserve); }
  [[nodiscard]] auto c(void* data) const {
    if constexpr (Cell == cx::RnnCell::lstm) {
      return span_of<T>(data, sizes.c);
    } else {
      return cx::NoOperand{};
    }
  }
};

/// cudnnxx lists the weights of each layer and direction under PyTorch's names, but in an order of its own.
std::vector<std::int64_t> weight_offsets(const Recurrence& r, const cx::RnnWeightLayout& layout) {
  constexpr std::array roles{"weight_ih", "weight_hh", "bias_ih", "bias_hh"};
  std::vector<std::int64_t> offsets;
  for (std::int64_t i = 0; i < r.layers * r.directions; ++i) {
    for (std::size_t role = 0; role < r.weights_each(); ++role) {
      const std::string name =
          fmt::format("{}_l{}{}", roles[role], i / r.directions, i % r.directions == 1 ? "_reverse" : "");
      const auto found = std::ranges::find(layout.parameters, name, &cx::RnnParameter::name);
      require<Error>(found != layout.parameters.end(), "rnn", "cuDNN has no place for {}", name);
      offsets.push_back(static_cast<std::int64_t>(found->offset));
    }
  }
  return offsets;
}

/// Answers with `answer`, or runs `plan` on the operands that `bind` finds in the call.
template <class Plan, class Bind>
Runner<RecurrentCall> runner_for(Context& context, const RecurrentCall::Plan& answer, Plan plan, Bind bind) {
  return [&context, answer, plan = std::move(plan), bind](const RecurrentCall& call) {
    if (call.plan != nullptr) {
      *call.plan = answer;
      return;
    }
    plan(context.cudnn(), bind(call, call.values), context.workspace(plan.workspace_size()));
  };
}

template <class T, cx::RnnCell Cell>
Runner<RecurrentCall> plan(Context& context, const RecurrentCall::Problem& problem) {
  const Recurrence& r = problem.recurrence;
  const cx::RnnDescriptor<T, Cell> rnn{{.steps = r.steps, .batch = r.batch, .features = r.features},
                                       {.hidden_size = r.hidden,
                                        .layers = r.layers,
                                        .bias = r.bias ? cx::RnnBias::both : cx::RnnBias::none,
                                        .bidirectional = r.directions == 2}};
  const cx::HandleView handle = context.cudnn();
  const cx::Policy policy{.deterministic = context.policy().deterministic, .allow_tf32 = context.policy().allow_tf32};
  const cx::RnnWeightLayout layout = rnn.weights(handle);
  const RecurrentSpans<T, Cell> as{rnn.sizes(),
                                   {true, static_cast<std::int64_t>(layout.size), weight_offsets(r, layout),
                                    static_cast<std::int64_t>(rnn.reserve_size(handle))}};
  using Arrays = RecurrentCall::Arrays;

  if (problem.pass == RecurrentPass::inference) {
    return runner_for(context, as.plan, cx::plan_inference(handle, rnn, policy), [as](const auto&, const Arrays& v) {
      return cx::RnnInferenceOperands<T, Cell>{as.x(v.x), as.h(v.hx), as.c(v.cx), as.weights(v.weights),
                                               as.y(v.y), as.h(v.hy), as.c(v.cy)};
    });
  }
  if (problem.pass == RecurrentPass::training) {
    return runner_for(
        context, as.plan, cx::plan_training(handle, rnn, policy), [as](const auto& call, const Arrays& v) {
          return cx::RnnTrainingOperands<T, Cell>{as.x(v.x),   as.h(v.hx), as.c(v.cx), as.weights(v.weights),
                                                  as.y(v.y),   as.h(v.hy), as.c(v.cy), as.reserve(call.reserve),
                                                  std::nullopt};
        });
  }
  return runner_for(context, as.plan, cx::plan_backward(handle, rnn, policy), [as](const auto& call, const Arrays& v) {
    const Arrays& d = call.grads;
    cx::RnnBackwardOperands<T, Cell> operands{.x = as.x(v.x),
                                              .hx = as.h(v.hx),
                                              .cx = as.c(v.cx),
                                              .weights = as.weights(v.weights),
                                              .y = as.y(v.y),
                                              .dy = as.y(d.y),
                                              .dhy = as.h(d.hy),
                                              .dcy = as.c(d.cy),
                                              .dx = as.x(d.x),
                                              .dhx = as.h(d.hx),
                                              .dcx = as.c(d.cx),
                                              .dweights = std::nullopt,
                                              .reserve = as.reserve(call.reserve),
                                              .dropout_state = std::nullopt};
    if (d.weights != nullptr) operands.dweights.emplace(as.weights(d.weights));
    return operands;
  });
}

}  // namespace

template <>
void run_library(Device device, const RecurrentCall& call) {
  run_typed(device, call, [&]<class T>(Context& context, T) -> Runner<RecurrentCall> {
    try {
      const bool lstm = call.problem.recurrence.cell == Recurrence::Cell::lstm;
      return (lstm ? plan<T, cx::RnnCell::lstm> : plan<T, cx::RnnCell::gru>)(context, call.problem);
    } catch (const cx::NotSupported& refusal) {
      return [reason = std::string{refusal.message()}](const RecurrentCall& asked) {
        require<Error>(asked.plan != nullptr, "rnn", "{}", reason);
        *asked.plan = {};
      };
    }
  });
}

}  // namespace autograd::detail::gpu
