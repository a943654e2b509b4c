// Reading beyond the edge of an image. See docs/border.md.
export module weft.border;

export import weft.border.element_at;
export import weft.border.mode;
