// The images within a pipeline. They are names, not pixels: applying a kernel to them adds a stage,
// and nothing runs until the whole pipeline is known. They are valid only during the call of Run
// that made them.
module;

#include <array>
#include <cstdint>
#include <string_view>

export module weft.kernel.image;

export import weft.kernel.graph;

export namespace weft {

// The size of a kernel's output, for a kernel whose images do not give one.
struct Canvas {
  kernel::Graph* graph;
  FeatureShape size;
};

// The element type and the size of an image.
struct ImageInfo {
  DataType type;
  FeatureShape size;
};

template <KernelElement T>
class Image;

// An image whose element type is known only at run time.
class AnyImage {
 public:
  inline AnyImage(kernel::Graph* graph, kernel::ImageId id)
      : graph_(graph), id_(id), mode_(graph->border().mode), constant_(graph->border().value) {}

  // After an error an image has no type and no pixels, and Run will return that error.
  inline bool ok() const { return graph_->status().ok(); }
  inline DataType type() const { return ok() ? node().type : DataType::kUnknown; }
  inline FeatureShape size() const { return ok() ? node().size : FeatureShape{}; }

  // What kernels read beyond its edge. It is the border given to Run, unless it is replaced.
  inline Border border() const { return {mode_, constant_}; }
  inline AnyImage WithBorder(const Border& border) const {
    AnyImage image = *this;
    image.mode_ = border.mode;
    image.constant_ = border.value;
    return image;
  }

  // The typed image. It is an error if T is not the element type.
  template <KernelElement T>
  [[gnu::always_inline]] inline Image<T> As() const {
    if (ok() && node().type != kDataTypeOf<T>) FailType(*graph_, node().type, kDataTypeOf<T>);
    return Image<T>(*this);
  }

  // Makes Run return an InvalidArgument error with nothing written.
  inline AnyImage Fail(std::string_view message) const { return {graph_, graph_->Fail(message)}; }

  // A canvas with this image's channels and batches.
  inline Canvas canvas(int64_t width, int64_t height) const {
    return {graph_, {width, height, size().channels, size().batches}};
  }

  // The size of the first output given to Run.
  inline const FeatureShape& output_size() const { return graph_->output_size(); }

  // For pipelines that arrange their work differently for a GPU.
  inline bool on_gpu() const { return graph_->on_gpu(); }

  inline kernel::Graph* graph() const { return graph_; }
  inline kernel::ImageId id() const { return id_; }

 private:
  [[gnu::cold]] static void FailType(kernel::Graph& graph, DataType actual, DataType expected) {
    graph.Fail(absl::StrCat("an image has type ", actual, "; expected ", expected));
  }
  inline const kernel::ImageNode& node() const { return graph_->images()[id_]; }

  kernel::Graph* graph_;
  kernel::ImageId id_;
  BorderMode mode_;
  double constant_;
};

// An image together with the place at which each output pixel reads it. Only kernels take one.
template <KernelElement T>
struct MappedImage {
  using value_type = T;

  AnyImage image;
  std::array<AxisMap, 2> maps;
};

// An image of T: what a pipeline's function is given, and what a kernel takes and returns.
template <KernelElement T>
class Image : public AnyImage {
 public:
  using value_type = T;

  inline Image WithBorder(const Border& border) const {
    return Image(AnyImage::WithBorder(border));
  }

  // A kernel given this has an output of x.extent by y.extent, and reads around the mapped
  // position. Its taps still count this image's own pixels.
  inline MappedImage<T> Mapped(const AxisMap& x, const AxisMap& y) const { return {*this, {x, y}}; }
  inline MappedImage<T> MappedX(const AxisMap& x) const { return Mapped(x, {size().height}); }
  inline MappedImage<T> MappedY(const AxisMap& y) const { return Mapped({size().width}, y); }

  // Centred on every `x`-th column and `y`-th row, starting with the first.
  inline MappedImage<T> Strided(int64_t x, int64_t y) const {
    const auto every = [&](int64_t step, int64_t extent) {
      if (step >= 1)
        return AxisMap{
            .extent = extent / step + (extent % step != 0), .scale = step, .fixed = true};
      Fail(absl::StrCat("a stride is ", step, "; expected at least 1"));
      return AxisMap{};
    };
    return Mapped(every(x, size().width), every(y, size().height));
  }

 private:
  friend class AnyImage;

  inline explicit Image(const AnyImage& image) : AnyImage(image) {}
};

}  // namespace weft
