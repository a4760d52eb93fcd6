// What the engine asks of MPI and NCCL. Each has two files: one for a build with it, and one for without.
#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <memory>

#include "device/transport.hpp"

namespace autograd::detail {

/// This process's place among those that were started together.
struct World {
  int rank = 0;
  int size = 1;
  int local_rank = 0;
};

using Timeout = std::chrono::milliseconds;

namespace mpi {

/// Whether anything in the process has started MPI.
bool is_started();
/// Starts MPI if need be, and takes a communicator of our own.
World join();
void finish();

/// Runs an exchange in host memory. An all-reduce takes neither half types nor `avg`. Throws Error on a failure or a
/// timeout, and from then on always.
void run(const Exchange& exchange, Timeout timeout);

}  // namespace mpi

namespace nccl {

/// The same bytes in two processes only if they use the same GPU.
std::array<std::byte, 16> identity(Device device);

/// A collective. `host` carries what the ranks need to find each other.
std::shared_ptr<const Transport> connect(const World& world, Device device, const Transport& host);

}  // namespace nccl
}  // namespace autograd::detail
