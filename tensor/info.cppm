module;

#include <cstdint>
#include <string>
#include <utility>

export module weft.tensor.info;

export import weft.tensor.format;
export import weft.tensor.geometry;
export import weft.tensor.quantization;

export namespace weft {

// Everything about a tensor except its memory. It is always consistent: a change that is refused
// leaves it as it was.
//
// An element may hold several channels, as an RGB888 pixel does. Views see those as an extra axis
// 0, so a {W, H} tensor of three-channel elements is viewed as {3, W, H} in NHWC: see geometry().
class TensorInfo {
 public:
  TensorInfo() = default;

  // Dense tensors. A format with several planes needs an info for each, and is refused.
  static absl::StatusOr<TensorInfo> Create(const Shape& shape, DataType type,
                                           Layout layout = Layout::kNchw);
  static absl::StatusOr<TensorInfo> Create(const Shape& shape, int64_t channels, DataType type);
  static absl::StatusOr<TensorInfo> Create(const Shape& shape, Format format);

  // A tensor that someone else laid out, in bytes. Every element must lie within `total_size`,
  // apart from the others. It is not resizable, since that would discard the strides.
  static absl::StatusOr<TensorInfo> CreateStrided(const Shape& shape, int64_t channels,
                                                  DataType type, const Strides& strides,
                                                  int64_t offset, int64_t total_size,
                                                  Layout layout = Layout::kNchw);

  inline const Shape& shape() const { return shape_; }
  inline DataType data_type() const { return type_; }
  inline Format format() const { return format_; }
  inline Layout layout() const { return layout_; }
  inline int64_t channels() const { return channels_; }
  inline int64_t element_size() const { return channels_ * SizeOf(type_); }
  inline const Padding& padding() const { return padding_; }
  inline const Region& valid_region() const { return valid_region_; }
  inline const Quantization& quantization() const { return quantization_; }
  inline int fixed_point_position() const { return fixed_point_position_; }

  // In bytes, from the start of the allocation, which includes the padding.
  inline const Strides& strides() const { return strides_; }
  inline int64_t offset() const { return offset_; }
  inline int64_t OffsetOf(const Coordinates& at) const {
    return offset_ + ByteOffset(at, strides_);
  }
  inline int64_t total_size() const { return total_size_; }

  // How a view of single values sees the tensor, starting offset() bytes into the allocation.
  Geometry geometry() const;

  // Whether the changes below, which move elements, are allowed. A tensor's own info is locked.
  inline bool is_resizable() const { return resizable_; }
  inline void set_resizable(bool resizable) { resizable_ = resizable; }

  // Raises each side to at least `padding`, and says whether any grew.
  absl::StatusOr<bool> ExtendPadding(const Padding& padding);

  // Extends the padding to 4 pixels all round and 32 more on the right, for hand-written kernels
  // that overrun their rows. weft's own kernels need none.
  absl::StatusOr<bool> AutoPad();

  // Keeps the padding and resets the valid region.
  absl::Status SetShape(const Shape& shape);

  // These two forget the format.
  absl::Status SetDataType(DataType type);
  absl::Status SetChannels(int64_t channels);

  // Relabels the axes. Padding follows the spatial axes of the new layout.
  absl::Status SetLayout(Layout layout);

  // Supplies the type and channels if there are none yet, and must agree with them otherwise.
  absl::Status SetFormat(Format format);

  // These only describe the values, so a locked info takes them too.
  absl::Status SetValidRegion(const Region& region);
  absl::Status SetQuantization(Quantization quantization);
  // The number of fraction bits of an integer type: real = stored / 2^position.
  absl::Status SetFixedPointPosition(int position);

  friend bool operator==(const TensorInfo&, const TensorInfo&) = default;

 private:
  // Applies `edit` to a copy and lays that out afresh; adopts it if it is valid.
  template <class Edit>
  absl::Status Resize(Edit edit);
  absl::Status LayOut();
  absl::Status CheckElements() const;

  Shape shape_;
  Strides strides_;
  Padding padding_;
  Region valid_region_;
  Quantization quantization_;
  int64_t channels_ = 1;
  int64_t offset_ = 0;
  int64_t total_size_ = 0;
  int fixed_point_position_ = 0;
  DataType type_ = DataType::kUnknown;
  Format format_ = Format::kUnknown;
  Layout layout_ = Layout::kNchw;
  bool resizable_ = true;
};

// "u8x3 (RGB888) 640x480 NCHW, strides (3, 1920), 921600 bytes", and whatever else is set.
std::string ToString(const TensorInfo& info);

}  // namespace weft
