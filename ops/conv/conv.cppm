// Convolution, pooling and softmax on the CPU. See docs/convolution.md.
export module weft.ops.conv;

export import weft.ops.conv.convolution;
export import weft.ops.conv.pooling;
