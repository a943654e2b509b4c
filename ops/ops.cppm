// Ready operators.
export module weft.ops;

export import weft.ops.conv;
export import weft.ops.image;
