// Plain-loop oracles over the accessor concepts, and comparison reports.
export module weft.reference;

export import weft.reference.compare;
export import weft.reference.convolution;
export import weft.reference.image;
export import weft.reference.pooling;
export import weft.reference.spec;
