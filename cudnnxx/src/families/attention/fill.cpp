#include "families/attention/fill.hpp"

#include <algorithm>

#include "base/driver.hpp"

namespace cudnnxx::detail::attention {

namespace {

// A copy from the host would make a run wait.
class Fill final : public Executable {
 public:
  Fill(std::int32_t value, std::size_t count) : value_{static_cast<unsigned>(value)}, count_{count} {}

  void run(cudnnHandle_t handle, Pointers operands, void* /*workspace*/) const override {
    fill_words(operands[0], value_, count_, HandleView{handle}.stream().native());
  }

 private:
  unsigned value_;
  std::size_t count_;
};

/// One memset for a tensor that is dense or has gaps at one regular pitch, as the parts of a packed QKV have.
class Clear final : public Executable {
 public:
  explicit Clear(const Layout& layout) : width_{size_of(layout.type())} {
    std::vector<Axis> axes;
    for (int i = 0; i < layout.rank(); ++i) {
      if (layout.dim(i) > 1) {
        axes.push_back(
            {static_cast<std::size_t>(layout.dim(i)), static_cast<std::size_t>(layout.strides()[i]) * width_});
      }
    }
    std::ranges::sort(axes, {}, &Axis::pitch);
    for (const Axis& axis : axes) {
      if (axis.pitch == width_) {
        width_ *= axis.count;
      } else if (!axes_.empty() && axis.pitch == axes_.back().pitch * axes_.back().count) {
        axes_.back().count *= axis.count;
      } else {
        axes_.push_back(axis);
      }
    }
    std::ranges::sort(axes_, {}, &Axis::count);
  }

  void run(cudnnHandle_t handle, Pointers operands, void* /*workspace*/) const override {
    zero(static_cast<std::byte*>(operands[0]), axes_, HandleView{handle}.stream().native());
  }

 private:
  struct Axis {
    std::size_t count;
    std::size_t pitch;
  };

  void zero(std::byte* start, std::span<const Axis> axes, cudaStream_t stream) const {
    constexpr std::string_view action = "clearing an output";
    if (axes.empty()) {
      check(cudaMemsetAsync(start, 0, width_, stream), action);
    } else if (axes.size() == 1) {
      check(cudaMemset2DAsync(start, axes[0].pitch, 0, width_, axes[0].count, stream), action);
    } else {
      for (std::size_t i = 0; i < axes[0].count; ++i) zero(start + i * axes[0].pitch, axes.subspan(1), stream);
    }
  }

  std::size_t width_;       ///< the bytes of each run without a gap
  std::vector<Axis> axes_;  ///< where the runs start; the longest axis is last, and one memset covers it
};

class ClearWorkspace final : public Executable {
 public:
  explicit ClearWorkspace(std::size_t bytes) : bytes_{bytes} {}

  void run(cudnnHandle_t handle, Pointers /*operands*/, void* workspace) const override {
    check(cudaMemsetAsync(workspace, 0, bytes_, HandleView{handle}.stream().native()), "clearing the workspace");
  }
  [[nodiscard]] std::size_t workspace_size() const override { return bytes_; }

 private:
  std::size_t bytes_;
};

}  // namespace

SharedExecutable clear_workspace(std::size_t bytes) { return std::make_shared<ClearWorkspace>(bytes); }

SharedExecutable clear(const Layout& layout) { return std::make_shared<Clear>(layout); }

SharedExecutable fill(std::int32_t value, std::size_t count) { return std::make_shared<Fill>(value, count); }

}  // namespace cudnnxx::detail::attention
