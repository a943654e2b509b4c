// How a graph runs on the CPU.
//
// A pass computes some images over a box, in one or more tiles of columns. A tile is a list of
// steps joined by rings of rows. It advances a band of rows at a time: each step computes those
// rows that the band needs and that are not yet in its ring. Borders above and below are a choice
// of row pointer; those at the sides are extra columns in a ring.
module;

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

export module weft.kernel.cpu.schedule;

export import weft.kernel.cpu.row_copy;
export import weft.kernel.cpu.shuffle;

export namespace weft::kernel {

// In place of an index.
inline constexpr int32_t kNone = -1;

// Tiles take turns after this many rows, so that the later ones find their input in cache.
inline constexpr int64_t kMaxBand = 64;

// A mapped read lists all the rows in its span, if there are at most this many for each that it
// uses.
inline constexpr int64_t kMostRowsListed = 8;

// How far a step with less than one vector of work may read beyond its columns.
inline constexpr int64_t kOverreadBytes = int64_t{128} * kMaxPixelChannels * 4;

// The values of a map at consecutive positions, with no division for each.
class MapWalk {
 public:
  constexpr MapWalk(const AxisMap& map, int64_t first)
      : whole_(map.scale / map.divisor),
        fraction_(map.scale % map.divisor),
        divisor_(map.divisor),
        value_(map(first)),
        remainder_(first * map.scale + map.offset - value_ * map.divisor) {}

  constexpr int64_t Next() {
    remainder_ += fraction_;
    const bool carries = remainder_ >= divisor_;
    remainder_ -= carries ? divisor_ : 0;
    return std::exchange(value_, value_ + whole_ + carries);
  }

 private:
  int64_t whole_;
  int64_t fraction_;
  int64_t divisor_;
  int64_t value_;
  int64_t remainder_;
};

// Row r is kept in place r modulo `capacity`.
struct Ring {
  PixelFormat format;
  Interval columns = Interval::Empty();   // Those it holds, borders included.
  Interval computed = Interval::Empty();  // Those that its producer writes.
  int32_t producer = kNone;
  Extension sides = {};

  int64_t least_bytes = 0;  // That a row must have from column computed.first on.
  int64_t capacity = 0;
  int64_t pitch = 0;
  int64_t offset = 0;  // Of place 0, column computed.first, from Schedule::rings_offset.
};

// Where a step reads or writes: a ring, or else a surface.
struct Place {
  int32_t ring = kNone;
  int32_t surface = kNone;
};

// How a step reads one image.
struct Source {
  Place place;
  int64_t column = 0;  // Where the step's row pointers point.

  // For row r the step reads rows map(r) + taps. One with a `fan` has that many rows for each of
  // its reader's, and reads the single row map(r / fan) + r % fan + taps.first.
  AxisMap map = {};
  Interval taps = {};
  int64_t fan = 1;
  // Around map(r), all the rows that those can resolve to.
  Interval reach = {};
  Interval domain = kBoundless;
  BorderMode mode = BorderMode::kUndefined;

  // In Schedule::tables: a row of the border's constant, and TapSource::offsets[0].
  int64_t constant_row = kNone;
  int64_t constant_skip = 0;  // The bytes of that row before `column`.
  int64_t offsets = 0;
};

// A range of one of a Schedule's lists.
struct Stretch {
  int32_t first = 0;
  int32_t end = 0;
};

// A copy packs rows or gives them a border, and a shuffle applies a map along x.
enum class StepKind : uint8_t { kKernel, kCopy, kShuffle };

// Of a cache line.
inline constexpr int64_t kLineBytes = 64;

// The order in which a kernel covers its rows: `rows` of them at a time, in pieces of `units`. Main
// memory serves several streams faster than one.
struct Sweep {
  int64_t rows = 0;  // 0 for one whole row after another.
  int64_t units = 0;
  bool streams = false;  // Whole cache lines of the output go around the caches.
};

// How a run's tensors compare with the last-level cache.
enum class Traffic : uint8_t { kCached, kLargeInput, kLargeOutput };

// Work that gives some columns of some rows, from its sources to its targets.
struct Step {
  StepKind kind;
  Interval columns;
  PixelFormat format = {};  // Of a copy or a shuffle.
  // A kernel has a source for each image that it reads by taps.
  int32_t first_source = 0;
  int32_t source_count = 0;
  std::array<Place, kMaxOutputs> targets = {};

  bool is_final = false;  // It writes a surface, so it computes each band's own rows.

  Extension sides = {};  // By which a copy extends its source.
  int64_t first_shuffle = 0;
  int64_t groups = 0;
  int64_t shuffles_per_group = 0;

  int32_t stage = kNone;
  int64_t units = 0;
  int64_t positions = 0;  // In Schedule::tables: RowJob::xs, then RowJob::channels.
  int64_t state = 0;      // From Schedule::rings_offset.
  Sweep sweep = {};
};

// The steps for one range of columns, and how many rows they advance at a time.
struct Tile {
  Stretch steps;  // Each step comes before those that it reads from.
  int64_t band;
};

// Tiles that together compute whole rows. Threads share a pass by rows.
struct Pass {
  Stretch tiles;
  Interval rows;
  int64_t batches;
  int64_t planes;  // In each batch.
  // About how long one row takes, and how many rows a thread redoes when it starts.
  int64_t row_nanoseconds;
  int64_t warm_up;
};

// Where each step of a thread has got to.
struct Progress {
  Interval needed;
  int64_t next;
};

// Everything that a run needs besides its graph. Its passes run in order.
struct Schedule {
  // Whether the channels of planar images run as separate planes, rather than interleaved.
  bool planar;
  Traffic traffic;
  int isa;  // The index into Code::simd.
  // One for each image, unused unless the image is whole in memory, and then one for each output.
  std::vector<Surface> surfaces;

  std::vector<Pass> passes;
  std::vector<Tile> tiles;
  std::vector<Step> steps;
  std::vector<Source> sources;
  std::vector<Ring> rings;

  std::vector<Shuffle> shuffles;
  std::vector<int64_t> tables;

  // A thread's workspace starts with a Progress for each step. Then come rings, and row pointers.
  int64_t rings_offset;
  int64_t pointers_offset;
  int64_t workspace_bytes;

  // Sets `needed` for each step of `tile`: the rows that computing `band` from nothing would take.
  // Without `clip` they are as for a band far from the top and bottom.
  inline void FindNeeds(const Tile& tile, const Interval& band, Progress* progress,
                        bool clip = true) const {
    for (int32_t index = tile.steps.first; index < tile.steps.end; ++index) {
      progress[index].needed = steps[index].is_final ? band : Interval::Empty();
    }
    for (int32_t index = tile.steps.first; index < tile.steps.end; ++index) {
      const Step& step = steps[index];
      const Interval rows = progress[index].needed;
      for (const Source& source :
           std::span(sources).subspan(step.first_source, step.source_count)) {
        if (source.place.ring == kNone) continue;
        Interval read =
            source.map(source.fan == 1 ? rows : AxisMap{0, 1, 0, source.fan}(rows)) + source.reach;
        if (clip) read = Clamped(read, source.domain);
        Interval& needed = progress[rings[source.place.ring].producer].needed;
        needed = Hull(needed, read);
      }
    }
  }
};

}  // namespace weft::kernel
