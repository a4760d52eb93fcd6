// These tests run alone, and as every rank under mpirun.
#pragma once

#include <autograd/creation.hpp>
#include <autograd/distributed/process_group.hpp>
#include <autograd/math.hpp>

#include "helpers.hpp"

namespace distributed = ag::distributed;

/// The CPU's group, or the GPU's. Alone on a GPU it uses NCCL, which then has one rank.
inline distributed::ProcessGroup group_on(ag::Device device) {
  if (device.is_cpu()) return distributed::ProcessGroup{{.device = device}};
  const bool is_alone = distributed::ProcessGroup{{.device = ag::Device::cpu()}}.size() == 1;
  if (is_alone && distributed::is_nccl_available())
    return distributed::ProcessGroup{{.backend = distributed::Backend::nccl}};
  return distributed::ProcessGroup{};
}
