export module weft.gles.conv;

export import weft.gles.conv.convolution;
export import weft.gles.conv.pooling;
export import weft.gles.conv.tiles;
