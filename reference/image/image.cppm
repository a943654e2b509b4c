// Plain-loop oracles for the image operators.
export module weft.reference.image;

export import weft.reference.image.colour;
export import weft.reference.image.elements;
export import weft.reference.image.filters;
export import weft.reference.image.resampling;
