#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "compile/arena.hpp"
#include "core/record.hpp"

namespace autograd::detail {

/// Connects each call's tensors to a program, whose CUDA graph has fixed addresses.
///
/// A port uses an input where it is, and lends a result its own memory, for as long as that works: the input comes at
/// the same address, and the last result is gone. When it does not, the port either moves, which costs a new graph, or
/// from then on copies, whichever would have been cheaper. No tensor ever moves.
class Ports {
 public:
  /// `trace` has the buffers of `record`, and a storage that borrows no memory yet for each but the temporaries.
  Ports(const Record& record, const Binding& first, const Trace& trace, Arena& arena);

  /// Starts a call. Returns whether an address that the graph has will change.
  bool settle(std::span<const Place> places);
  /// Makes the trace's storages show `places`, and changes their versions where the values may have changed.
  ///
  /// To repeat the last call, a place may have no storage: an input is then taken as it was, and a result is dropped.
  void connect(std::span<const Place> places);
  /// Once the steps have run, gives `places` what they wrote.
  void deliver(std::span<const Place> places);

  /// Whether `connect` can do without the inputs that `places` lack.
  [[nodiscard]] bool can_repeat_with(std::span<const Place> places) const;
  /// How many calls there have been since the last one that moved a port.
  [[nodiscard]] std::int64_t calls_in_place() const { return calls_in_place_; }

 private:
  /// Tells whether an input still has the values that the steps left in it.
  struct Content {
    std::uint64_t serial = 0;
    std::int64_t start = 0;
    std::uint64_t version = 0;

    friend bool operator==(const Content&, const Content&) = default;
  };

  struct Port {
    std::size_t number = 0;
    Record::Buffer buffer{};
    Storage* shown = nullptr;  ///< The trace's.
    bool in_graph = false;
    bool in_prologue = false;
    bool is_sparse = false;  ///< Whether the steps use so little of it that it is never copied.
    bool copies = false;
    std::size_t nth = 0;            ///< Among the results of its size.
    std::shared_ptr<Loan> own{};    ///< For a result, and for an input that is copied.
    const void* address = nullptr;  ///< That the graph has.
    Content left{};

    [[nodiscard]] bool must_move_for(const Place& place) const;
    void note_content(const Place& place);
  };

  Device device_;
  Arena& arena_;
  std::int64_t capture_cost_;
  std::int64_t calls_in_place_ = -1;
  std::vector<Port> ports_;
  std::vector<std::shared_ptr<Storage>> dropped_;  ///< Memory for the results that this call drops.
};

}  // namespace autograd::detail
