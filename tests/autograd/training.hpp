// The small problem on which pytorch/optimizers.py records optimizers and schedules.
#pragma once

#include <autograd/compile.hpp>
#include <autograd/creation.hpp>
#include <autograd/math.hpp>
#include <autograd/optim/adam.hpp>
#include <functional>

#include "helpers.hpp"

using Weights = std::vector<Tensor>;

inline Weights first_weights(ag::Device device, ag::DType dtype = ag::float64) {
  return {ag::tensor({1.0, -2.0, 0.5}, {dtype, device, true}), ag::tensor({0.3, 4.0}, {dtype, device, true})};
}

inline Tensor loss_of(const Weights& weights) {
  const Tensor all = ag::cat(weights);
  return (all * all.sin()).sum();
}

inline ag::optim::AdamW two_groups(const Weights& weights) {
  return ag::optim::AdamW{{{{weights[0]}, {.lr = 0.1, .weight_decay = 0.2}},
                           {{weights[1]}, {.lr = 0.02, .betas = {0.5, 0.9}, .weight_decay = 0}}}};
}

/// `step` itself, or compiled.
inline std::function<void()> prepared(bool compiled, const std::function<void()>& step) {
  if (!compiled) return step;
  const auto body = [step] { step(); };
  return [replayed = std::make_shared<decltype(ag::compile(body))>(ag::compile(body))] { (*replayed)(); };
}

/// What a file would give back.
inline ag::StateDict snapshot(const ag::StateDict& state) {
  ag::StateDict copy;
  for (const auto& [name, tensor] : state) copy.insert_or_assign(name, tensor.cpu().clone());
  return copy;
}
