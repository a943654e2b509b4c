// A pipeline as the back ends see it: kernels applied to images, with every size, border and
// parameter known. Run builds one afresh for each call.
module;

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

export module weft.kernel.graph;

export import weft.border.mode;
export import weft.kernel.code;
export import weft.tensor.any_view;

export namespace weft {

// The most kernels in one pipeline, and the greatest width, height or number of channels.
inline constexpr int kMaxStages = 256;
inline constexpr int64_t kMaxImageExtent = int64_t{1} << 24;

// Along one axis, output position i of `extent` is centred on input position
// floor((i * scale + offset) / divisor), computed exactly.
struct AxisMap {
  int64_t extent = 0;
  int64_t scale = 1;  // Not negative.
  int64_t offset = 0;
  int64_t divisor = 1;
  // Says that those three do not change with the image's size. A shader then has them compiled in,
  // and its neighbouring outputs share their loads.
  bool fixed = false;

  constexpr int64_t operator()(int64_t i) const {
    const int64_t numerator = i * scale + offset;
    return divisor == 1 ? numerator : (numerator - (numerator < 0) * (divisor - 1)) / divisor;
  }
  constexpr kernel::Interval operator()(const kernel::Interval& range) const {
    return {(*this)(range.first), (*this)(range.last)};
  }

  // Whether it only adds `offset`. Maps within a Graph are in lowest terms.
  constexpr bool is_shift() const { return scale == 1 && divisor == 1; }

  friend constexpr bool operator==(const AxisMap&, const AxisMap&) = default;
};

}  // namespace weft

export namespace weft::kernel {

// An index into Graph::images.
using ImageId = int32_t;
inline constexpr ImageId kNoImage = -1;

// An input, or an output of a stage.
struct ImageNode {
  DataType type;
  FeatureShape size;
  // The pixels that exist; the border lies beyond them. A parent-visible crop's domain is larger
  // than its size. An undefined border makes a result's smaller, perhaps empty.
  Box domain;
  // The stage that computes it, or -1 for an input. `index` is its place among that stage's
  // outputs, or among the inputs.
  int32_t stage;
  int32_t index;

  // What a run writes if this is an output.
  constexpr Box written() const {
    return {Overlap(domain[0], Interval::Below(size.width)),
            Overlap(domain[1], Interval::Below(size.height))};
  }

  friend bool operator==(const ImageNode&, const ImageNode&) = default;
};

// One argument of a stage. Its ArgumentSpec says which members count.
struct Operand {
  ImageId image = kNoImage;
  Border border = {};
  // Output (x, y) reads the pixels at (maps[0](x), maps[1](y)) + taps.
  std::array<AxisMap, 2> maps = {};
  Box taps = {};

  uint32_t bits_or_size = 0;
  int64_t table_offset = 0;
};

// One kernel, applied to a range of Graph::operands.
struct Stage {
  const Code* code;
  HandWritten hand_written;
  int32_t first_operand;
  // Its outputs are consecutive images, alike but for type and channels.
  ImageId first_output;
  // About how many operations a unit takes.
  int64_t cost;

  bool reads_pairs;  // Whether the CPU runs Code::paired_simd.

  constexpr const SimdCode& simd(int isa) const {
    if (hand_written.simd != nullptr) return (*hand_written.simd)[isa];
    return (reads_pairs ? *code->paired_simd : code->simd)[isa];
  }

  friend bool operator==(const Stage&, const Stage&) = default;
};

// Stages are in an order in which they can run. After the first error, building does nothing.
class Graph {
 public:
  // Empties the graph. `border` and `output_size` are the defaults that the caller of Run gave.
  void Reset(const Border& border, const FeatureShape& output_size, bool on_gpu);

  // With `valid`, only that part of the image means something. Under an undefined border the rest
  // does not exist.
  ImageId AddInput(DataType type, const Geometry& geometry, const Rect* valid = nullptr);

  // Copies a table's elements, and returns the operand that stands for them.
  Operand AddTable(const void* elements, size_t count, size_t element_size);

  // Returns the first output. `size` is needed only if no operand is read through taps.
  ImageId AddStage(const Code& code, std::span<const Operand> operands, const FeatureShape* size,
                   const HandWritten& hand_written);

  // Checks that `image` suits a tensor of this type and geometry.
  void AddOutput(ImageId image, DataType type, const Geometry& geometry);

  // Records an InvalidArgument error, unless there is one already.
  ImageId Fail(std::string_view message);

  inline const absl::Status& status() const { return status_; }
  inline const Border& border() const { return border_; }
  inline const FeatureShape& output_size() const { return output_size_; }
  inline bool on_gpu() const { return on_gpu_; }

  inline std::span<const ImageNode> images() const { return images_; }
  inline std::span<const Stage> stages() const { return stages_; }
  inline std::span<const ImageId> outputs() const { return outputs_; }
  inline std::span<const Operand> operands() const { return operands_; }
  inline std::span<const Operand> operands(const Stage& stage) const {
    return {operands_.data() + stage.first_operand, stage.code->arguments.size()};
  }
  inline Uniform uniform(const Operand& operand) const {
    return {tables_.data() + operand.table_offset, operand.bits_or_size};
  }

  // The part of an output that is written, and depends only on valid pixels.
  inline Box ValidPart(ImageId id) const {
    const Box written = images_[id].written();
    if (id >= std::ssize(valid_)) [[likely]]
      return written;
    return {Overlap(written[0], valid_[id][0]), Overlap(written[1], valid_[id][1])};
  }

  // Whether `operand` reads, along `axis`, only the position being computed.
  inline bool ReadsInPlace(const Operand& operand, int axis) const {
    const AxisMap& map = operand.maps[axis];
    const FeatureShape& size = images_[operand.image].size;
    return operand.taps[axis] == Interval{} && map.is_shift() && map.offset == 0 &&
           map.extent == (axis == 0 ? size.width : size.height);
  }

  // Whether an output may be the very same elements as an input: there is one stage that writes
  // outputs, and no pixel depends on its neighbours.
  bool CanRunInPlace() const;

 private:
  inline bool CheckSize(std::string_view what, const FeatureShape& size) {
    const auto bits =
        static_cast<uint64_t>(size.width | size.height | size.channels | size.batches);
    return (bits < 1 << 15 || CheckLargeSize(what, size)) && status_.ok();
  }
  bool CheckLargeSize(std::string_view what, FeatureShape size);
  void AddImage(DataType type, const FeatureShape& size, Interval columns, Interval rows,
                int32_t stage, int32_t index);
  void CheckOperand(int index, const ArgumentSpec& spec, const FeatureShape& size,
                    bool whole_pixels, Operand& operand);
  void TrackValidity(const Stage& stage);

  std::vector<ImageNode> images_;
  std::vector<Box> valid_;  // For each image, but empty while all are wholly valid.
  std::vector<Stage> stages_;
  std::vector<Operand> operands_;
  std::vector<ImageId> outputs_;
  std::vector<std::byte> tables_;
  std::vector<Analysis::Reach> reaches_;
  absl::Status status_;
  Border border_;
  FeatureShape output_size_;
  int32_t input_count_ = 0;
  bool on_gpu_ = false;
};

// "the input" if there is one, and "input 2" if there are several.
std::string ArgumentName(std::string_view role, size_t index, size_t count);

// The host's overloads of what CheckAliasing asks of two views.
inline bool MayOverlap(const AnyView& a, const AnyView& b) {
  return weft::MayOverlap(a.footprint(), b.footprint());
}
inline bool Coincide(const AnyView& a, const AnyView& b) {
  return weft::Coincide(a.footprint(), b.footprint());
}

// Refuses outputs that overlap each other, or an input unless the graph can run in place on it.
// Returns whether it does. View is the run-time-typed view of the host or of a GPU.
template <class View>
absl::StatusOr<bool> CheckAliasing(const Graph& graph, std::span<const View> inputs,
                                   std::span<const View> outputs) {
  const auto refuse = [&](size_t output, const std::string& other) {
    return absl::InvalidArgumentError(
        absl::StrCat(ArgumentName("output", output, outputs.size()), " overlaps ", other,
                     "; expected separate memory, as only pointwise work runs in place"));
  };
  bool in_place = false;
  for (size_t index = 0; index < outputs.size(); ++index) {
    const View& output = outputs[index];
    for (size_t other = 0; other < index; ++other) {
      if (MayOverlap(outputs[other], output))
        return refuse(index, ArgumentName("output", other, 2));
    }
    for (size_t other = 0; other < inputs.size(); ++other) {
      const View& input = inputs[other];
      if (!MayOverlap(input, output)) continue;
      in_place = Coincide(input, output) && input.geometry().layout == output.geometry().layout &&
                 graph.CanRunInPlace();
      if (!in_place) return refuse(index, ArgumentName("input", other, inputs.size()));
    }
  }
  return in_place;
}

}  // namespace weft::kernel
