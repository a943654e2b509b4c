// Which elements of a result mean something, given which elements of the inputs did.
export module weft.border.valid_region;

export import weft.border.mode;
export import weft.tensor.info;

export namespace weft {

// The elements that lie in both, which are those valid after an element-wise operation.
Region Intersection(const Region& a, const Region& b);

// The elements that are valid after a filter which reads `reach` pixels on each side, given that
// `valid` and the margin are in `input`. A side shrinks by the reach if the border is undefined,
// and also if what lies or stands in beyond it is not valid.
Region ValidRegionAfterFilter(const Geometry& input, const Region& valid, const Padding& reach,
                              const Border& border);

// The same for a tensor's own valid region. Pass the result to the output's SetValidRegion.
Region ValidRegionAfterFilter(const TensorInfo& input, const Padding& reach, const Border& border);

}  // namespace weft
