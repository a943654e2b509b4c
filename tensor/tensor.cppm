// Shapes, types, metadata, views and host tensors. See docs/tensor.md.
export module weft.tensor;

export import weft.tensor.any_accessor;
export import weft.tensor.any_view;
export import weft.tensor.concepts;
export import weft.tensor.convert;
export import weft.tensor.coordinates;
export import weft.tensor.data_type;
export import weft.tensor.feature;
export import weft.tensor.format;
export import weft.tensor.geometry;
export import weft.tensor.half;
export import weft.tensor.hog;
export import weft.tensor.host_tensor;
export import weft.tensor.info;
export import weft.tensor.layout;
export import weft.tensor.memory;
export import weft.tensor.planes;
export import weft.tensor.print;
export import weft.tensor.quantization;
export import weft.tensor.ranges;
export import weft.tensor.region;
export import weft.tensor.shape;
export import weft.tensor.status;
export import weft.tensor.subview;
export import weft.tensor.text;
export import weft.tensor.view;
