#include "source/files/source.h"

#include <algorithm>
#include <deque>
#include <mutex>
#include <ranges>
#include <set>

#include "base/system.h"
#include "base/text.h"
#include "source/files/events.h"
#include "source/files/range.h"
#include "source/files/routed_decoder.h"
#include "storage/location.h"
#include "storage/remote.h"
#include "storage/removal.h"

namespace calve::source::files {
namespace {

/// How long a file must keep its size before a watching pipeline takes it.
constexpr std::int64_t settle_ms = 50;
constexpr std::int64_t least_poll_ms = 100;

bool has_same_stamp(const storage::FileInfo& a, const storage::FileInfo& b) {
  return a.size_bytes == b.size_bytes && a.modified_ms == b.modified_ms;
}

/// The user may have meant to mend it for one table. Reading it again would repeat its events in the others.
[[noreturn]] void refuse_change_under_routes(const SourceFile& file) {
  bad_input(quote(file.info.path),
            " has changed since it was read; undo the change. If a table has stopped at a record in it, give "
            "that table's route an 'on-error', and send the mended record in a new file. To have all of it "
            "read again, for every table, rename it or set 'source.on-change: read-again'");
}

class FileSource final : public Source {
 public:
  /// `start` has the files' own position, without declarations.
  FileSource(const FileOptions& options, const Context& context, const Start& start,
             std::unique_ptr<FileDecoder> decoder)
      : options_(options),
        context_(context),
        storage_(*context.storage),
        watch_(start.watch),
        has_routes_(start.routing != nullptr),
        events_(std::move(decoder)) {
    if (!options_.archive.empty()) storage::check_can_remove(context.storage, options_.path, "archive files");
    if (start.state) restore(decode_file_position(*start.state));
    if (start.rewind_to)
      rewind(start.rewind_to->empty() ? FileCursor{} : decode_file_cursor(*start.rewind_to));
    const std::vector<SourceFile> files = list_source(storage_, options_);
    if (!options_.archive.empty()) forget_archived();
    resume_partial(files);
    find_unread(files);
    // With routes, another table may be behind.
    if (!has_routes_ && !start.on_sample) archive_below(cursor_.files);
  }

  Poll poll(std::int64_t max_events) override {
    const bool has_file = events_->is_open() || open_next();
    context_.health->is_up = true;
    context_.health->read_up_to_ms = has_file ? current_->info.modified_ms : 0;
    if (!has_file) return {.is_idle = true};
    Poll poll = events_->poll(max_events);
    if (poll.ends_file && !events_->has_left_unread() && events_->is_wanted(current_->name))
      check_unchanged(*current_);
    const std::scoped_lock lock(mutex_);
    if (poll.ends_file || events_->events_given() > 0) record_progress(poll.ends_file);
    return poll;
  }

  Position position() override {
    const std::scoped_lock lock(mutex_);
    FilePosition position{.cursor = cursor_, .last_event = last_event_};
    if (has_routes_) position.order = order_;
    for (const auto& [name, known] : read_) position.files.push_back(known.file);
    std::ranges::sort(position.files, {}, &ReadFile::number);
    has_moved_ = false;
    return {.state = with_declarations(encode(position), events_->declarations()), .cursor = encode(cursor_)};
  }

  bool has_moved() override {
    const std::scoped_lock lock(mutex_);
    return has_moved_;
  }

  void acknowledge(const Position& position) override {
    const std::scoped_lock lock(mutex_);
    acknowledged_ = decode_file_cursor(position.cursor).files;
    archive_below(acknowledged_);
  }

  /// The files that are to be read next. The first may be the one that is open, and starts at `start`.
  Cut look_ahead(const CutLimits& limits, FileRange start) {
    Cut cut;
    std::int64_t bytes = 0;
    const auto take = [&](SourceFile& file) {
      const std::optional<storage::FileInfo> now = storage_.stat(file.info.path);
      if (now) file.info = *now;
      file.number = cursor_.files + std::ssize(cut.ranges);
      return now.has_value();
    };
    const auto add = [&](const SourceFile& file) {
      if (cut.ranges.empty()) context_.health->read_up_to_ms = file.info.modified_ms;
      start.file = file;
      add_file_range(start, limits, cut, bytes);
      start = {.start = {.declarations = start.start.declarations}};
    };
    if (events_->is_open()) {
      take(*current_);
      add(*current_);
    }
    for (std::size_t next = 0, listings = 0; !cut.is_full;) {
      if (next == queue_.size() && (listings++ == 0 || cut.ranges.empty())) fill_queue();
      if (next == queue_.size()) break;
      if (take(queue_[next])) {
        add(queue_[next++]);
      } else {
        queue_.erase(queue_.begin() + static_cast<std::ptrdiff_t>(next));
      }
    }
    context_.health->is_up = true;
    if (cut.ranges.empty()) context_.health->read_up_to_ms = 0;
    return cut;
  }

  /// Notes that another process has read the next file, as far as `decoder`, which is this source's, is to
  /// say.
  void pass(RemoteDecoder& decoder, FileProgress end) {
    const std::scoped_lock lock(mutex_);
    if (!decoder.is_open()) {
      current_ = std::move(queue_.front());
      queue_.pop_front();
    }
    current_record_ = end.file;
    decoder.progress = std::move(end);
    record_progress(!decoder.is_open());
  }

 private:
  struct Known {
    ReadFile file;
    std::string path;  ///< Where the last listing had it.
    bool listed = false;
  };

  void restore(FilePosition position) {
    cursor_ = position.cursor;
    last_event_ = std::move(position.last_event);
    order_ = position.order.value_or(0);
    for (const ReadFile& file : position.files) read_[file.name] = {.file = file};
  }

  /// Makes the files after `cursor` unread again, bringing them back from the archive. Until the next commit
  /// the table knows nothing of this, so it must be safe to repeat.
  void rewind(const FileCursor& cursor) {
    if (cursor == cursor_) return;
    std::map<std::int64_t, std::string> names;
    for (const auto& [name, known] : read_) names[known.file.number] = name;
    for (const auto& [number, file] : list_archive(storage_, options_.archive)) {
      if (number < cursor.files) continue;
      names[number] = file.original;
      // Only its name in the archive tells which file was read in part, so that one stays there too.
      const bool is_partial = number == cursor.files && cursor.events > 0;
      const auto known = read_.find(file.original);
      if (known == read_.end() || known->second.file.number != number ||
          !is_still_in_source(known->second.file, file.info.path)) {
        (is_partial ? copy_file : move_file)(storage_, file.info.path,
                                             storage::join_path(root_for(file.original), file.original));
      } else if (!is_partial) {
        storage_.remove(std::span(&file.info.path, 1));
      }
    }
    std::erase_if(read_, [&](const auto& entry) { return entry.second.file.number >= cursor.files; });
    const std::vector<SourceFile> files = list_source(storage_, options_);
    const std::int64_t undone = cursor_.files + (cursor_.events > 0 ? 1 : 0) - cursor.files;
    cursor_ = {.files = cursor.files};
    last_event_.clear();
    if (!options_.archive.empty()) fill_gaps(names, cursor.files + (cursor.events > 0 ? 1 : 0), files);
    for (auto entry = names.lower_bound(cursor.files); entry != names.end(); ++entry) {
      const SourceFile* file = find_by_name(files, entry->second);
      if (file == nullptr) continue;
      if (entry->first == cursor.files && cursor.events > 0) {
        cursor_.events = cursor.events;
        read_[file->name] = {.file = describe(*file)};
      }
      queue_.push_back(*file);
    }
    if (const std::int64_t missing = undone - std::ssize(queue_); missing > 0) {
      context_.resources.warn(
          cat(missing, " of the ", undone,
              " files that the rollback undid are no longer in the source, and are not read again"));
    }
    if (cursor_.events > 0) {
      queue_.pop_front();
    } else if (cursor.events > 0) {
      ++cursor_.files;  // Its first events are in the table, so it keeps its number.
    }
  }

  /// Whether the file that is `archived` has not yet left the source.
  bool is_still_in_source(const ReadFile& file, const std::string& archived) {
    const std::optional<storage::FileInfo> now =
        storage_.stat(storage::join_path(root_for(file.name), file.name));
    return now && is_move_unfinished(storage_, file, *now, archived);
  }

  /// An interrupted rewind may have brought files back from the archive, which took their numbers off. This
  /// gives them the free numbers, in the order of their names.
  void fill_gaps(std::map<std::int64_t, std::string>& names, std::int64_t first,
                 const std::vector<SourceFile>& files) const {
    std::set<std::string> placed;
    for (const auto& [number, name] : names) placed.insert(name);
    std::int64_t number = first;
    for (const SourceFile& file : files) {
      if (placed.contains(file.name)) continue;
      while (names.contains(number)) ++number;
      const auto next = names.upper_bound(number);
      if (next == names.end() || next->second < file.name) return;
      names[number] = file.name;
    }
  }

  [[nodiscard]] std::string root_for(const std::string& name) const {
    const bool is_one_file = options_.path.ends_with(cat('/', name));
    return is_one_file ? options_.path.substr(0, options_.path.size() - name.size() - 1)
                       : cat(fixed_part(options_.path));
  }

  /// The last position was committed before its files were archived. A file that has one of their
  /// names now is a new one, unless a crash came between the copy and the removal.
  void forget_archived() {
    std::erase_if(read_, [&](const auto& entry) {
      const ReadFile& file = entry.second.file;
      const std::string archived = archive_path(options_.archive, file);
      return file.number < cursor_.files && storage_.stat(archived) && !is_still_in_source(file, archived);
    });
  }

  /// Reopens the file that was read in part. The user may have corrected its unread part, so only the
  /// fingerprint of the last event that was read must still match.
  void resume_partial(const std::vector<SourceFile>& files) {
    const auto entry = std::ranges::find_if(
        read_, [&](const auto& known) { return known.second.file.number == cursor_.files; });
    if (entry == read_.end() && cursor_.events == 0) return;
    if (entry == read_.end())
      fail("the pipeline's position is damaged: it lacks the file that was being read");
    const SourceFile* file = find_by_name(files, entry->first);
    if (file == nullptr) {
      for (const SourceFile& other : files) {
        if (!read_.contains(other.name)) refuse_if_renamed(entry->second.file, other);
      }
      const std::string loss = cat(quote(entry->first), " has left the source, and only its first ",
                                   cursor_.events, " events were read");
      if (!options_.read_changed_again) {
        bad_input(loss,
                  "; put it back, or run once with --set source.on-change=read-again to do without the rest");
      }
      context_.resources.warn(loss);
      order_ += order_hash(cursor_.files, entry->first);
      read_.erase(entry);
      cursor_ = {.files = cursor_.files + 1};
      last_event_.clear();
      return;
    }
    current_ = *file;
    entry->second.file = current_record_ = describe(*file);
    current_->number = cursor_.files;
    events_->open(*current_, cursor_.events, last_event_);
  }

  ReadFile describe(const SourceFile& file) { return describe_file(storage_, file, cursor_.files); }

  /// Returns the files that have not been read, and notes which of the others are still there.
  std::vector<SourceFile> find_unread(std::vector<SourceFile> files) {
    for (auto& [name, known] : read_) known.listed = false;
    std::erase_if(files, [&](const SourceFile& file) {
      const auto entry = read_.find(file.name);
      if (entry == read_.end()) return false;
      Known& known = entry->second;
      const bool is_same = is_same_file(storage_, known.file, file.info);
      if (!is_same && !events_->is_wanted(file.name)) {
        known.file = describe_file(storage_, file, known.file.number);
      } else if (!is_same) {
        if (known.file.gone || options_.read_changed_again) return false;
        if (has_routes_) refuse_change_under_routes(file);
        bad_input(
            quote(file.info.path),
            " has changed since it was read; rename it to have all of it read as a new "
            "file, remove it, or set 'source.on-change: read-again'. Producers should write under a name "
            "that starts with '.', and rename the file when it is complete");
      }
      known.file.modified_ms = file.info.modified_ms;
      if (std::exchange(known.file.gone, false)) has_moved_ = true;
      known.path = file.info.path;
      return known.listed = true;
    });
    std::multimap<std::int64_t, const ReadFile*> gone_by_time;
    for (auto& [name, known] : read_) {
      if (known.listed) continue;
      if (!std::exchange(known.file.gone, true)) has_moved_ = true;
      gone_by_time.emplace(known.file.modified_ms, &known.file);
    }
    for (const SourceFile& file : files) {
      const auto [first, last] = gone_by_time.equal_range(file.info.modified_ms);
      for (auto gone = first; gone != last; ++gone) refuse_if_renamed(*gone->second, file);
    }
    return files;
  }

  /// Reading a renamed file would double its rows. It could also be an equal file that was never read, so
  /// skipping it is not safe either.
  void refuse_if_renamed(const ReadFile& gone, const SourceFile& file) {
    if (options_.read_changed_again || gone.modified_ms != file.info.modified_ms ||
        gone.size_bytes != file.info.size_bytes || gone.fingerprint != fingerprint_of(storage_, file.info)) {
      return;
    }
    bad_input(quote(file.info.path), " seems to be ", quote(gone.name),
              ", which has been read, under a new name; rename it back or remove it, or touch it to have it "
              "read as a new file");
  }

  /// A producer that pauses does not look as if it were still writing, but it holds its file open.
  bool is_held_by_producer(const SourceFile& file) {
    if (!is_open_for_writing(file)) return false;
    if (!watch_ && left_unread_.insert(file.name).second)
      context_.resources.warn(
          cat(quote(file.info.path), " is still open for writing, and is left for the next run"));
    return true;
  }

  void report_waiting_for(const SourceFile& file) {
    if (std::exchange(last_waited_for_, file.name) == file.name) return;
    context_.resources.warn(cat("the files after ", quote(file.info.path),
                                " wait until it is closed, so that each key's events stay in order"));
  }

  std::vector<SourceFile> list_unread() {
    // Archiving between the listing and the comparison would make a file look new.
    const std::scoped_lock lock(mutex_);
    return find_unread(list_source(storage_, options_));
  }

  /// A listing may miss a file that arrives while it runs, and yet see a later one. So a second
  /// listing decides, up to the last name that the first one saw.
  void fill_queue() {
    if (watch_ && steady_ms() < next_poll_ms_) return;
    const std::int64_t start_ms = steady_ms();
    const std::vector<SourceFile> first = list_unread();
    next_poll_ms_ = start_ms + std::max(least_poll_ms, 10 * (steady_ms() - start_ms));
    if (first.empty()) return;
    if (watch_) sleep_ms(settle_ms);
    std::set<std::string> queued;
    for (const SourceFile& file : queue_) queued.insert(file.name);
    for (SourceFile& file : list_unread()) {
      if (file.name > first.back().name) break;
      if (queued.contains(file.name)) continue;
      const SourceFile* before = find_by_name(first, file.name);
      const bool is_growing = watch_ && before != nullptr && !has_same_stamp(before->info, file.info);
      if (!is_growing && !is_held_by_producer(file)) {
        queue_.push_back(std::move(file));
      } else if (events_->has_key()) {
        // If later files went first, this one's older events would replace theirs.
        if (!is_growing && file.name < first.back().name) report_waiting_for(file);
        break;
      }
    }
    if (!queue_.empty()) next_poll_ms_ = 0;
  }

  bool open_next() {
    if (queue_.empty()) fill_queue();
    while (!queue_.empty()) {
      SourceFile file = std::move(queue_.front());
      queue_.pop_front();
      // The file may have changed or gone while it waited in the queue.
      const std::optional<storage::FileInfo> now = storage_.stat(file.info.path);
      if (!now) {
        if (queue_.empty()) fill_queue();
        continue;
      }
      file.info = *now;
      file.number = cursor_.files;
      current_record_ = describe(file);
      current_ = file;
      events_->open(std::move(file), 0, {});
      return true;
    }
    return false;
  }

  void check_unchanged(const SourceFile& file) {
    const std::optional<storage::FileInfo> now = storage_.stat(file.info.path);
    if (now && !is_same_file(storage_, current_record_, *now)) refuse_change_during_read(file);
  }

  void record_progress(bool finished) {
    if (cursor_.events == 0) {
      // A table that is behind must be able to tell which files it has lost.
      std::erase_if(read_, [&](const auto& entry) {
        return entry.second.file.gone && (!has_routes_ || entry.second.file.number < acknowledged_);
      });
      read_[current_->name] = {.file = current_record_, .path = current_->info.path};
    }
    if (finished && events_->has_left_unread()) read_[current_->name].file.size_bytes = -1;
    if (finished) order_ += order_hash(cursor_.files, current_->name);
    cursor_ = finished ? FileCursor{.files = cursor_.files + 1}
                       : FileCursor{cursor_.files, events_->events_given()};
    last_event_ = finished ? EventFingerprint{} : events_->last_fingerprint();
  }

  void archive_below(std::int64_t number) {
    if (options_.archive.empty()) return;
    // In the order of reading, so that a crash leaves no gap in the archive.
    std::map<std::int64_t, const Known*> done;
    for (const auto& [name, known] : read_) {
      if (known.file.number < number && !known.file.gone) done.emplace(known.file.number, &known);
    }
    for (const Known* known : std::views::values(done)) {
      const std::optional<storage::FileInfo> now = storage_.stat(known->path);
      // One that has changed is left for the next listing to deal with.
      if (now && !is_same_file(storage_, known->file, *now)) continue;
      if (now) move_file(storage_, known->path, archive_path(options_.archive, known->file));
      read_.erase(read_.find(known->file.name));
    }
  }

  const FileOptions options_;
  const Context context_;
  storage::Storage& storage_;
  bool watch_;
  const bool has_routes_;
  const std::unique_ptr<FileDecoder> events_;
  std::deque<SourceFile> queue_;
  std::optional<SourceFile> current_;
  ReadFile current_record_;
  std::int64_t next_poll_ms_ = 0;
  std::string last_waited_for_;
  std::set<std::string> left_unread_;  ///< The files that a single run has said it leaves.

  std::mutex mutex_;  ///< For `read_`, which `acknowledge` changes.
  std::map<std::string, Known> read_;
  FileCursor cursor_;
  std::uint32_t order_ = 0;
  std::int64_t acknowledged_ = 0;  ///< Every table has this many files.
  EventFingerprint last_event_;
  bool has_moved_ = false;
};

/// Each file is a range.
class FileCutter final : public Cutter {
 public:
  FileCutter(const FileOptions& options, const Context& context, const Start& start,
             std::unique_ptr<RemoteDecoder> decoder)
      : decoder_(*decoder), files_(options, context, start, std::move(decoder)), is_new_(!start.state) {}

  Cut cut(const CutLimits& limits) override {
    const FileProgress start =
        decoder_.is_open() ? decoder_.progress : FileProgress{.declarations = decoder_.declarations()};
    assumed_ = with_declarations("", start.declarations);
    has_passed_ = false;
    return files_.look_ahead(limits, {.start = start, .is_new = is_new_});
  }

  bool pass(const std::string& end) override {
    if (std::exchange(has_passed_, true) &&
        (decoder_.is_open() || with_declarations("", decoder_.declarations()) != assumed_))
      return false;
    files_.pass(decoder_, decode_file_progress(end));
    is_new_ &= decoder_.is_open();
    return true;
  }

  Position position() override { return files_.position(); }
  bool has_moved() override { return files_.has_moved(); }
  void acknowledge(const Position& position) override { files_.acknowledge(position); }

 private:
  RemoteDecoder& decoder_;
  FileSource files_;
  bool is_new_;
  std::string assumed_;      ///< The declarations that the last cut's ranges start with.
  bool has_passed_ = false;  ///< A range of the last cut.
};

/// Leaves the files' own position in `start`.
FileDeclarations take_start_declarations(Start& start) {
  FileDeclarations declarations;
  if (start.state) start.state = take_declarations(*start.state, declarations);
  // Older events may have older schemas.
  if (start.rewind_to) declarations.schemas.clear();
  return declarations;
}

}  // namespace

std::unique_ptr<Cutter> cut_files(const FileOptions& options, const Context& context, const Start& start) {
  Start own = start;
  auto decoder = std::make_unique<RemoteDecoder>(options, context, start, take_start_declarations(own));
  return std::make_unique<FileCutter>(options, context, own, std::move(decoder));
}

std::unique_ptr<Source> open_files(const FileOptions& options, const Context& context, const Start& start) {
  if (start.routing != nullptr) {
    return std::make_unique<FileSource>(options, context, start,
                                        make_routed_decoder(options, context, *start.routing));
  }
  Start own = start;
  FileEvents::Setup setup{Stream(*start.mapper), take_start_declarations(own), !start.state};
  return std::make_unique<FileSource>(options, context, own,
                                      std::make_unique<FileEvents>(options, context, std::move(setup)));
}

}  // namespace calve::source::files
