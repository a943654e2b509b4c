// Image operators, for the CPU and GLES alike. See docs/image.md.
export module weft.ops.image;

export import weft.ops.image.arithmetic;
export import weft.ops.image.box;
export import weft.ops.image.chains;
export import weft.ops.image.channels;
export import weft.ops.image.colour;
export import weft.ops.image.derivative;
export import weft.ops.image.filter;
export import weft.ops.image.gaussian;
export import weft.ops.image.median;
export import weft.ops.image.morphology;
export import weft.ops.image.resize;
export import weft.ops.image.statistics;
export import weft.ops.image.warp;
