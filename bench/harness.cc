module;

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdio>
#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "tensor/status_macros.h"

module weft.bench.harness;

import weft.bench.timing;

namespace weft::bench {
namespace {

double Speedup(const Row& row) { return row.peer_us / row.weft_us; }

}  // namespace

Session::Session(Options options) : options_(std::move(options)) {}

std::vector<Size> Session::Sizes(std::vector<Size> defaults) const {
  if (options_.sizes.empty()) return defaults;
  return options_.sizes;
}

absl::StatusOr<Row> Session::Time(const Case& measured) {
  if (measured.peers.empty()) return absl::InvalidArgumentError("the case has no peer");
  WEFT_RETURN_IF_ERROR(measured.weft());
  absl::Status status;
  std::vector<Repeated> sides = {Repeat([&] {
    if (absl::Status result = measured.weft(); !result.ok()) [[unlikely]] {
      status = std::move(result);
    }
  })};
  for (const Peer& peer : measured.peers) {
    if (!peer.check) return absl::InvalidArgumentError(absl::StrCat(peer.name, " has no check"));
    peer.run();
    if (const absl::Status agrees = peer.check(); !agrees.ok()) {
      return absl::InternalError(absl::StrCat("against ", peer.name, ", ", agrees.message()));
    }
    sides.push_back(Repeat([&] { peer.run(); }));
  }

  const std::vector<double> seconds = InterleavedMedians(sides, options_.row_seconds);
  WEFT_RETURN_IF_ERROR(status);
  WEFT_ASSIGN_OR_RETURN(const double floor, floors_.Seconds(measured.work));
  const auto fastest = std::min_element(seconds.begin() + 1, seconds.end());
  return Row{.name = measured.name,
             .weft_us = seconds[0] * 1e6,
             .peer = measured.peers[fastest - seconds.begin() - 1].name,
             .peer_us = *fastest * 1e6,
             .floor_us = floor * 1e6};
}

void Session::Measure(const Case& measured) {
  if (!Wants(measured.name)) return;
  if (rows_.empty() && failures_ == 0) {
    std::printf("%-44s %10s %10s %-8s %10s %9s %10s\n", "case", "weft us", "peer us", "peer",
                "floor us", "peer/weft", "weft/floor");
  }
  if (const absl::StatusOr<Row> row = Time(measured); row.ok()) {
    std::printf("%-44s %10.3f %10.3f %-8s %10.3f %9.2f %10.2f\n", row->name.c_str(), row->weft_us,
                row->peer_us, row->peer.c_str(), row->floor_us, Speedup(*row),
                row->weft_us / row->floor_us);
    rows_.push_back(*row);
  } else {
    std::printf("%-44s FAILED: %s\n", measured.name.c_str(),
                std::string(row.status().message()).c_str());
    ++failures_;
  }
  std::fflush(stdout);
}

void Session::PrintSummary() const {
  if (rows_.empty()) return;
  double log_sum = 0;
  for (const Row& row : rows_) log_sum += std::log(Speedup(row));
  const Row& worst = *std::ranges::min_element(rows_, {}, Speedup);
  std::printf("peer/weft over %zu rows: geometric mean %.2f, worst %.2f (%s)\n", rows_.size(),
              std::exp(log_sum / static_cast<double>(rows_.size())), Speedup(worst),
              worst.name.c_str());
}

std::map<std::string, Suite::Function>& Suite::Registry() {
  static auto* const suites = new std::map<std::string, Function>;
  return *suites;
}

}  // namespace weft::bench
