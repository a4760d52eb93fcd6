#pragma once

// Runs an attention's passes on the GPU, through the public interface, and compares them with the reference. Every
// engine is run, since the ones that Hopper lists second are those that other GPUs get.

#include <cmath>

#include <cudnnxx/attention/plan.hpp>

#include "engines.hpp"
#include "reference_attention.hpp"
#include "support/test.hpp"

namespace testing {

template <class T, cx::AttentionFeatures F>
AttentionInputs random_inputs(const cx::AttentionDescriptor<T, F>& attention) {
  return random_inputs(cx::detail::Access::erased(attention));
}

/// The operand, or none where the attention lacks the feature.
template <bool Wanted, class Buffer>
auto given(Buffer& buffer) {
  if constexpr (Wanted) {
    return buffer.span();
  } else {
    return cx::NoOperand{};
  }
}

/// The operands of all three passes on the GPU. Outputs start as NaN.
template <class T, cx::AttentionFeatures F>
class OnGpu {
 public:
  OnGpu(const cx::AttentionDescriptor<T, F>& attention, const AttentionInputs& inputs)
      : attention_{attention}, inputs_{inputs} {}

  void run(const cx::AttentionInferencePlan<T, F>& plan) {
    launch(plan, {q_, k_, v_, given<F.bias>(bias_), given<has_q_lengths>(q_lengths_),
                  given<has_kv_lengths>(kv_lengths_), y_, given<F.sinks>(sinks_), given<F.paged>(page_table_),
                  given<F.ragged>(q_offsets_), given<has_kv_offsets>(kv_offsets_)});
  }
  void run(const cx::AttentionTrainingPlan<T, F>& plan) {
    launch(plan,
           {q_, k_, v_, given<F.bias>(bias_), given<has_q_lengths>(q_lengths_), given<has_kv_lengths>(kv_lengths_),
            given<F.dropout>(seed_), given<F.dropout>(offset_), y_, log_sum_exp_, given<F.sinks>(sinks_),
            given<F.paged>(page_table_), given<F.ragged>(q_offsets_), given<has_kv_offsets>(kv_offsets_)});
  }
  void run(const cx::AttentionBackwardPlan<T, F>& plan) {
    launch(plan, {q_, k_, v_, given<F.bias>(bias_), given<F.padding>(q_lengths_), given<F.padding>(kv_lengths_),
                  given<F.dropout>(seed_), given<F.dropout>(offset_), y_, log_sum_exp_, dy_, dq_, dk_, dv_,
                  given<F.bias_gradient>(dbias_), given<F.sinks>(sinks_), given<F.ragged>(q_offsets_),
                  given<F.ragged>(kv_offsets_), given<F.sinks>(dsinks_)});
  }

  [[nodiscard]] AttentionResults results() const {
    AttentionResults results{gpu().download(attention_.output(), y_),
                             gpu().download(attention_.log_sum_exp(), log_sum_exp_), gpu().download(q_layout_, dq_),
                             gpu().download(k_layout_, dk_), gpu().download(v_layout_, dv_)};
    if (F.bias_gradient) results.dbias = gpu().download(bias_layout_, dbias_);
    if (F.sinks) results.dsinks = gpu().download(sinks_layout_, dsinks_);
    return results;
  }

 private:
  using Tensor = cx::AttentionTensor<T>;
  static constexpr bool has_q_lengths = F.padding || (F.paged && !F.ragged);
  static constexpr bool has_kv_lengths = F.padding || F.paged;
  static constexpr bool has_kv_offsets = F.ragged && !F.paged;

  /// With a workspace full of NaN, which shows if an engine reads a part that it did not write.
  template <class Plan>
  static void launch(const Plan& plan, const typename Plan::Operands& operands) {
    cx::Workspace workspace{plan.workspace_size(), gpu().stream};
    if (!workspace.empty()) {
      cx::check(cudaMemsetAsync(workspace.data(), 0xff, workspace.size(), gpu().stream.native()), "poisoning");
    }
    plan(gpu().handle, operands, workspace);
  }

  static Tensor typed(const cx::detail::Layout& layout) { return cx::detail::Access::make<Tensor>(layout); }
  template <class Integer>
  static cx::DeviceBuffer<Integer> integers(const std::vector<Integer>& values) {
    return cx::DeviceBuffer<Integer>::from_host(values, gpu().stream);
  }

  cx::AttentionDescriptor<T, F> attention_;
  AttentionInputs inputs_;
  cx::detail::Attention erased_ = cx::detail::Access::erased(attention_);
  Tensor q_layout_ = typed(erased_.q);
  Tensor k_layout_ = typed(erased_.k);
  Tensor v_layout_ = typed(erased_.v);
  Tensor bias_layout_ = typed(erased_.bias.value_or(erased_.q));
  cx::AttentionTensor<float> sinks_layout_ = cx::heads_first<float>({1, erased_.q.dim(1), 1, 1});

  cx::DeviceBuffer<T> q_ = gpu().upload(q_layout_, inputs_.q);
  cx::DeviceBuffer<T> k_ = gpu().upload(k_layout_, inputs_.k);
  cx::DeviceBuffer<T> v_ = gpu().upload(v_layout_, inputs_.v);
  cx::DeviceBuffer<T> bias_ = gpu().upload(bias_layout_, inputs_.bias.value_or(inputs_.q));
  cx::DeviceBuffer<T> dy_ = gpu().upload(attention_.output(), inputs_.dy);
  cx::DeviceBuffer<std::int32_t> q_lengths_ = integers(inputs_.q_lengths);
  cx::DeviceBuffer<std::int32_t> kv_lengths_ = integers(inputs_.kv_lengths);
  cx::DeviceBuffer<float> sinks_ =
      gpu().upload(sinks_layout_, inputs_.sinks.value_or(HostTensor{shape_of(sinks_layout_)}));
  cx::DeviceBuffer<std::int32_t> page_table_ = integers(inputs_.page_table);
  cx::DeviceBuffer<std::int32_t> q_offsets_ = integers(inputs_.q_offsets);
  cx::DeviceBuffer<std::int32_t> kv_offsets_ = integers(inputs_.kv_offsets);
  cx::DeviceBuffer<std::int64_t> seed_ = integers(std::vector{inputs_.seed});
  cx::DeviceBuffer<std::int64_t> offset_ = integers(std::vector{inputs_.offset});

  cx::DeviceBuffer<T> y_ = gpu().poisoned(attention_.output());
  cx::DeviceBuffer<float> log_sum_exp_ = gpu().poisoned(attention_.log_sum_exp());
  cx::DeviceBuffer<T> dq_ = gpu().poisoned(q_layout_);
  cx::DeviceBuffer<T> dk_ = gpu().poisoned(k_layout_);
  cx::DeviceBuffer<T> dv_ = gpu().poisoned(v_layout_);
  cx::DeviceBuffer<T> dbias_ = gpu().poisoned(bias_layout_);
  cx::DeviceBuffer<float> dsinks_ = gpu().poisoned(sinks_layout_);
};

/// What these plans write when they run in turn.
template <class T, cx::AttentionFeatures F, class... Plans>
AttentionResults run(const cx::AttentionDescriptor<T, F>& attention, const AttentionInputs& inputs,
                     const Plans&... plans) {
  OnGpu<T, F> operands{attention, inputs};
  (operands.run(plans), ...);
  return operands.results();
}

/// y, and log_sum_exp for each query that sees a key.
void check_forward(AttentionResults actual, AttentionResults expected, cudnnDataType_t type);
void check_gradients(const AttentionResults& actual, const AttentionResults& expected, cudnnDataType_t type);

/// Training, then backward.
template <class T, cx::AttentionFeatures F>
void check_training(const cx::AttentionDescriptor<T, F>& attention, const AttentionInputs& inputs) {
  INFO(attention.to_string());
  const AttentionResults expected = attend(attention.options(), inputs);
  std::optional<cx::AttentionTrainingPlan<T, F>> forward;
  const auto training = [&](const cx::Policy& policy) { return cx::plan_training(gpu().handle, attention, policy); };
  for_each_engine({}, training, [&](const auto& plan) {
    INFO(plan.engine());
    check_forward(run(attention, inputs, plan), expected, cx::data_type_of<T>);
    if (!forward) forward = plan;
  });

  const auto backward = [&](const cx::Policy& policy) { return cx::plan_backward(gpu().handle, attention, policy); };
  const auto check = [&](const auto& plan) {
    INFO(forward->engine() << ", then " << plan.engine());
    check_gradients(run(attention, inputs, *forward, plan), expected, cx::data_type_of<T>);
  };
  for_each_engine({}, backward, check);
  // With a bias's gradient there are only the repeatable engines, which have just run. With sinks there are none.
  if (!F.bias_gradient && !F.sinks) for_each_engine({.deterministic = true}, backward, check);
}

template <class T, cx::AttentionFeatures F>
void check_training(const cx::AttentionDescriptor<T, F>& attention) {
  check_training(attention, random_inputs(attention));
}

template <class T, cx::AttentionFeatures F>
void check_inference(const cx::AttentionDescriptor<T, F>& attention, const AttentionInputs& inputs) {
  const AttentionResults expected = attend(attention.options(), inputs);
  const auto inference = [&](const cx::Policy& policy) { return cx::plan_inference(gpu().handle, attention, policy); };
  for_each_engine({}, inference, [&](const auto& plan) {
    INFO(attention.to_string() << " by " << plan.engine());
    CHECK(relative_error(run(attention, inputs, plan).y, expected.y) <= tolerance<T>());
  });
}

}  // namespace testing
