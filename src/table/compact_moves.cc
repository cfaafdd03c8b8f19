#include "table/compact_moves.h"

#include "data/varint.h"

namespace calve::table {

// A chunk is, for each move, its input, its position there and its length. The position is counted from the
// end of the move before, if that was an earlier one of the same input.

void RowMoves::add(int to_file, std::int64_t to_position, std::span<const std::int64_t> origins) {
  constexpr std::int64_t position_mask = (std::int64_t{1} << origin_position_bits) - 1;
  std::string bytes;
  std::int64_t last_end = 0;
  for (std::size_t first = 0, end = 0; first < origins.size(); first = end) {
    for (end = first + 1; end < origins.size() && origins[end] == origins[end - 1] + 1;) ++end;
    const std::int64_t origin = origins[first];
    const bool follows =
        origin >= last_end && origin >> origin_position_bits == last_end >> origin_position_bits;
    data::append_varint(bytes, follows ? 0 : (origin >> origin_position_bits) + 1);
    data::append_varint(bytes, follows ? origin - last_end : origin & position_mask);
    data::append_varint(bytes, end - first);
    last_end = origins[end - 1] + 1;
  }
  chunks_.push_back({to_file, to_position, store_->append(bytes)});
}

void RowMoves::for_each(const std::function<void(const Move&)>& visit) const {
  std::string bytes;
  for (const Chunk& chunk : chunks_) {
    bytes.resize(chunk.extent.size_bytes);
    store_->read(chunk.extent, bytes.data());
    Move move{.to_file = chunk.to_file, .to_position = chunk.to_position};
    for (const char* at = bytes.data(); at != bytes.data() + bytes.size();) {
      if (const std::uint64_t input = data::read_varint(at); input != 0) {
        move.from_file = static_cast<int>(input - 1);
        move.from_position = 0;
      }
      move.from_position += data::read_varint(at);
      move.rows = data::read_varint(at);
      visit(move);
      move.from_position += move.rows;
      move.to_position += move.rows;
    }
  }
}

}  // namespace calve::table
