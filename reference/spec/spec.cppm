// What the oracles and the operators of every back end agree on. It links no oracle.
export module weft.reference.spec;

export import weft.reference.spec.activation;
export import weft.reference.spec.convolution;
export import weft.reference.spec.layers;
export import weft.reference.spec.pooling;
export import weft.reference.spec.rescale;
export import weft.reference.spec.signature;
export import weft.reference.spec.sliding;
