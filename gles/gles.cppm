export module weft.gles;

export import weft.gles.buffer;
export import weft.gles.context;
export import weft.gles.conv;
export import weft.gles.copy;
export import weft.gles.fill;
export import weft.gles.mapping;
export import weft.gles.options;
export import weft.gles.program;
export import weft.gles.shader;
export import weft.gles.sync;
export import weft.gles.tensor;
export import weft.gles.view;
export import weft.gles.kernel;
export import weft.gles.statistics;
