// Reading beyond the edge of an image. See docs/border.md.
export module weft.border;

export import weft.border.bordered;
export import weft.border.element_at;
export import weft.border.interior;
export import weft.border.mode;
export import weft.border.padding;
export import weft.border.valid_region;
