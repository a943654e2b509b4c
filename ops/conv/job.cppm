module;

#include <cstddef>
#include <cstdint>

export module weft.ops.conv.job;

export import weft.ops.conv.chain;

export namespace weft::conv {

// One run of a chain on checked arguments, shared out among the calling thread's executor. Its rows
// are those of all the images, one after another. It borrows the chain and the views.
class Job {
 public:
  // Only the pads and the margin of `plan` are used. The output must not be empty.
  Job(const Chain& chain, const Sliding& sliding, const SlidingPlan& plan, const AnyView& input,
      const AnyView* residual, const AnyView& output);

  inline int64_t scratch_bytes() const { return threads_ * banding_.scratch_bytes; }

  void Run(std::byte* scratch) const;

 private:
  Tile Image(int64_t batch) const;
  void Split();
  void RunTask(int64_t task, std::byte* scratch) const;
  void RunPhases(const Tile& tile, std::byte* scratch) const;

  const Chain& chain_;
  const AnyView& input_;
  const AnyView* residual_;
  const AnyView& output_;
  Sliding sliding_;
  Padding pads_;
  Padding margin_;
  // Under a dilated kernel, outputs this many rows apart read the same family of input rows.
  int64_t row_period_;
  int64_t width_;
  int64_t height_;
  int64_t rows_;

  int64_t threads_ = 1;
  int64_t row_parts_ = 1;
  int64_t column_parts_ = 1;
  int64_t channel_parts_ = 1;
  Banding banding_;
};

}  // namespace weft::conv
