#include "runtime/report_buffer.h"

#include <algorithm>
#include <span>
#include <utility>

#include "runtime/message_text.h"
#include "runtime/notices.h"

namespace ly::runtime {
namespace {

struct Record {
  const Message& message;
  std::vector<Bits> values;
};

/// Takes the first one off `words`.
Record take_record(const KernelInfo& kernel, std::span<const std::uint32_t>& words) {
  const auto take = [&]() -> Bits {
    LY_ASSERT(!words.empty());
    return std::exchange(words, words.subspan(1))[0];
  };
  Record record{kernel.messages.at(take()), {}};
  for (const Message::Piece& piece : record.message.pieces) {
    if (piece.type != Scalar::none) record.values.push_back(take());
    if (bit_width(piece.type) == 64) record.values.back() |= take() << 32U;
  }
  return record;
}

}  // namespace

ReportBuffer::ReportBuffer(Device& device, DeviceSpan memory) : device_(device), memory_(memory) {
  clear(kReportLength, kReportOutput);
}

std::vector<std::uint32_t> ReportBuffer::read(std::int64_t first, std::int64_t count) {
  std::vector<std::uint32_t> words(static_cast<std::size_t>(count));
  if (count == 0) return words;
  device_.download(reinterpret_cast<std::byte*>(words.data()),
                   {memory_.handle, 4 * first, 4 * count});
  return words;
}

void ReportBuffer::give_notices(const Suspects& suspects) {
  const std::vector<std::uint32_t> table = read(kReportNotices, kReportOutput - kReportNotices);
  clear(kReportNoticed);
  clear(kReportNotices, kReportOutput - kReportNotices);
  for (std::size_t start = 0; start < table.size(); start += kNoticeWords) {
    if (table[start] == 0) continue;
    const KernelInfo& kernel = *suspects.at(table[start]);
    auto words = std::span(table).subspan(start + 1);
    const Record record = take_record(kernel, words);
    give_notice(record.message, record.values.data(), kernel.name);
  }
}

std::optional<Error> ReportBuffer::take_failure() {
  if (suspects_.empty()) return std::nullopt;
  static_assert(kReportNoticed == kReportFailed + 1);
  const std::vector<std::uint32_t> flags = read(kReportFailed, 2);
  const Suspects suspects = std::exchange(suspects_, {});
  if (flags[1] != 0) give_notices(suspects);
  if (flags[0] == 0) return std::nullopt;
  const std::vector<std::uint32_t> stored = read(kReportFailure, kReportNotices - kReportFailure);
  clear(kReportFailed);
  const KernelInfo& kernel = *suspects.at(flags[0]);
  std::span words(stored);
  const Record record = take_record(kernel, words);
  std::string text;
  append_message(text, record.message, record.values.data());
  return Error(ErrorKind::assertion, strf("{}\n(in kernel '{}')", text, kernel.name),
               record.message.where);
}

std::string ReportBuffer::take_output(const KernelInfo& kernel) {
  constexpr std::int64_t kRoom = kReportWords - kReportOutput;
  const std::int64_t length = read(kReportLength, 1)[0];
  const std::vector<std::uint32_t> printed = read(kReportOutput, std::min(length, kRoom));
  if (length != 0) clear(kReportLength);
  std::string text;
  for (std::span words(printed); !words.empty() && words[0] != kReportEnd;) {
    const Record record = take_record(kernel, words);
    append_message(text, record.message, record.values.data());
  }
  if (length > kRoom) {
    text += strf("[kernel '{}' printed more than a GPU can hold; the rest is lost]\n", kernel.name);
  }
  return text;
}

}  // namespace ly::runtime
