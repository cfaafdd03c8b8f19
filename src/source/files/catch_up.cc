#include "source/files/catch_up.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "base/text.h"
#include "source/files/order.h"
#include "source/files/range.h"
#include "source/files/routed_decoder.h"

namespace calve::source::files {
namespace {

class FileCatchUp final : public Source {
 public:
  FileCatchUp(const FileOptions& options, const Context& context, const Start& start)
      : storage_(*context.storage),
        decoder_(make_routed_decoder(options, context, *start.routing)),
        until_(decode_file_position(*start.until)) {
    const FilePosition own = start.state ? decode_file_position(*start.state) : FilePosition{};
    // In this order, a file that another instance archives meanwhile is in one of the two lists.
    const std::vector<SourceFile> listed = list_source(storage_, options);
    files_ = list_archive(storage_, options.archive);
    check_archive(until_, files_);
    orders_ = OrderHistory(until_, own, files_);
    if (const std::optional<std::string> difference = orders_.difference_from(own)) {
      bad_input(
          "the table has read ", *difference,
          ", so it cannot join them; give it a pipeline file of its own with the same 'name', or drop it "
          "to have it filled again");
    }
    cursor_ = own.cursor;
    for (ReadFile& file : until_.files) {
      const ReadFile* read = own.find(file.number);
      // The unread part of a file may have been mended. The decoder checks the last event before that.
      if (file.size_bytes < 0 && read != nullptr && file.number < cursor_.files) file = *read;
    }
    find_files(options, context, start, listed);
  }

  Poll poll(std::int64_t max_events) override {
    if (!decoder_->is_open() && !open_next()) return {.is_idle = true};
    if (cursor_.files == until_.cursor.files) {
      if (cursor_.events >= until_.cursor.events) return {.is_idle = true};
      max_events = std::min(max_events, until_.cursor.events - cursor_.events);
    }
    Poll poll = decoder_->poll(max_events);
    cursor_ =
        poll.ends_file ? FileCursor{cursor_.files + 1} : FileCursor{cursor_.files, decoder_->events_given()};
    if (poll.ends_file && !decoder_->has_left_unread()) note_content(cursor_.files - 1);
    return poll;
  }

  Position position() override {
    return {encode(cut_at(until_, cursor_, orders_.after(cursor_.files))), encode(cursor_)};
  }

  /// These two are those of `Cutter`, in place of `poll`.
  Cut cut(const CutLimits& limits) {
    Cut cut;
    std::int64_t bytes = 0;
    for (auto& [number, file] : std::ranges::subrange(files_.lower_bound(cursor_.files), files_.end())) {
      const FileCursor start = std::max(cursor_, FileCursor{number});
      if (cut.is_full || start >= until_.cursor) break;
      file.number = number;
      const auto until = number == until_.cursor.files ? std::optional(until_.cursor.events) : std::nullopt;
      add_file_range({file, {.events = start.events}, until}, limits, cut, bytes);
    }
    if (cut.ranges.empty()) cursor_ = std::max(cursor_, until_.cursor);
    return cut;
  }

  void pass(const FileProgress& end) {
    cursor_ = end.is_finished ? FileCursor{end.file.number + 1} : FileCursor{end.file.number, end.events};
    if (end.is_finished && end.file.size_bytes >= 0) note_content(end.file.number);
  }

 private:
  /// A table that has never been read takes what the source still has.
  void find_files(const FileOptions& options, const Context& context, const Start& start,
                  const std::vector<SourceFile>& listed) {
    std::int64_t missing = 0;
    std::string example;
    const std::int64_t end = until_.cursor.files + (until_.cursor.events > 0 ? 1 : 0);
    for (std::int64_t number = cursor_.files; number < end; ++number) {
      const ReadFile* read = until_.find(number);
      const SourceFile* file = read != nullptr ? find_by_name(listed, read->name) : nullptr;
      if (const auto archived = files_.find(number); archived != files_.end()) {
        if (file == nullptr || !is_move_unfinished(storage_, *read, file->info, archived->second.info.path))
          continue;
        files_.erase(archived);
      }
      if (read != nullptr && !options.format.debezium &&
          start.routing->targets_of(name_file(read->name)).empty())
        continue;
      const bool is_partial = file != nullptr && number == until_.cursor.files;
      // Its unread part may have been mended, so only the last event before that must be the same.
      if (is_partial && !is_same_file(storage_, *read, file->info)) {
        make_routed_decoder(options, context, *start.routing)
            ->open(*file, until_.cursor.events, until_.last_event);
      }
      if (is_partial || (file != nullptr && is_same_file(storage_, *read, file->info))) {
        files_[number] = *file;
        continue;
      }
      ++missing;
      if (read != nullptr)
        example = cat(" (", quote(read->name), file != nullptr ? " has changed)" : " is gone)");
    }
    if (missing == 0) return;
    const std::string loss =
        cat("the source no longer holds ", missing, " of the files that the other tables have read", example);
    if (start.state && !options.read_changed_again)
      bad_input(loss,
                "; put them back, or run once with --set source.on-change=read-again to do without them");
    context.resources.warn(cat(loss, "; the tables that are behind go without them"));
  }

  bool open_next() {
    if (cursor_ >= until_.cursor) return false;
    const auto next = files_.lower_bound(cursor_.files);
    if (next == files_.end() || FileCursor{next->first} >= until_.cursor) {
      cursor_ = until_.cursor;
      return false;
    }
    if (next->first > cursor_.files) cursor_ = {next->first};
    next->second.number = next->first;
    decoder_->open(next->second, cursor_.events, {});
    return true;
  }

  /// A file that the other tables left unread must not change any more.
  void note_content(std::int64_t number) {
    const auto read = std::ranges::lower_bound(until_.files, number, {}, &ReadFile::number);
    if (read != until_.files.end() && read->number == number && read->size_bytes < 0)
      *read = describe_file(storage_, files_.at(number), number);
  }

  storage::Storage& storage_;
  const std::unique_ptr<FileDecoder> decoder_;
  FilePosition until_;
  OrderHistory orders_;
  FileCursor cursor_;
  std::map<std::int64_t, SourceFile> files_;  ///< By number, without those that no table needs.
};

class CatchUpCutter final : public Cutter {
 public:
  CatchUpCutter(const FileOptions& options, const Context& context, const Start& start)
      : files_(options, context, start) {}

  Cut cut(const CutLimits& limits) override { return files_.cut(limits); }
  bool pass(const std::string& end) override {
    files_.pass(decode_file_progress(end));
    return true;
  }
  Position position() override { return files_.position(); }
  bool has_moved() override { return false; }
  void acknowledge(const Position& /*position*/) override {}

 private:
  FileCatchUp files_;
};

}  // namespace

std::unique_ptr<Source> catch_up_on_files(const FileOptions& options, const Context& context,
                                          const Start& start) {
  return std::make_unique<FileCatchUp>(options, context, start);
}

std::unique_ptr<Cutter> cut_to_catch_up(const FileOptions& options, const Context& context,
                                        const Start& start) {
  return std::make_unique<CatchUpCutter>(options, context, start);
}

}  // namespace calve::source::files
