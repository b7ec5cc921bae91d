#include "runtime/report_buffer.h"

#include <algorithm>
#include <span>
#include <utility>

#include "runtime/message_text.h"

namespace ly::runtime {
namespace {

/// Appends the text of the first record, and takes it off `words`.
const Message& take_record(const KernelInfo& kernel, std::span<const std::uint32_t>& words,
                           std::string& text) {
  const auto take = [&]() -> Bits {
    LY_ASSERT(!words.empty());
    return std::exchange(words, words.subspan(1))[0];
  };
  const Message& message = kernel.messages.at(take());
  std::vector<Bits> values;
  for (const Message::Piece& piece : message.pieces) {
    if (piece.type != Scalar::none) values.push_back(take());
    if (bit_width(piece.type) == 64) values.back() |= take() << 32U;
  }
  append_message(text, message, values.data());
  return message;
}

}  // namespace

ReportBuffer::ReportBuffer(Device& device, DeviceSpan memory) : device_(device), memory_(memory) {
  clear(kReportLength);
  clear(kReportFailed);
}

std::vector<std::uint32_t> ReportBuffer::read(std::int64_t first, std::int64_t count) {
  std::vector<std::uint32_t> words(static_cast<std::size_t>(count));
  if (count == 0) return words;
  device_.download(reinterpret_cast<std::byte*>(words.data()),
                   {memory_.handle, 4 * first, 4 * count});
  return words;
}

std::optional<Error> ReportBuffer::take_failure() {
  if (suspects_.empty()) return std::nullopt;
  const std::uint32_t tag = read(kReportFailed, 1)[0];
  const auto suspects = std::exchange(suspects_, {});
  if (tag == 0) return std::nullopt;
  const std::vector<std::uint32_t> record = read(kReportFailure, kReportOutput - kReportFailure);
  clear(kReportFailed);
  const KernelInfo& kernel = *suspects.at(tag);
  std::span words(record);
  std::string text;
  const SourceLocation where = take_record(kernel, words, text).where;
  return Error(ErrorKind::assertion, strf("{}\n(in kernel '{}')", text, kernel.name), where);
}

std::string ReportBuffer::take_output(const KernelInfo& kernel) {
  constexpr std::int64_t kRoom = kReportWords - kReportOutput;
  const std::int64_t length = read(kReportLength, 1)[0];
  const std::vector<std::uint32_t> printed = read(kReportOutput, std::min(length, kRoom));
  if (length != 0) clear(kReportLength);
  std::string text;
  for (std::span words(printed); !words.empty() && words[0] != kReportEnd;) {
    take_record(kernel, words, text);
  }
  if (length > kRoom) {
    text += strf("[kernel '{}' printed more than a GPU can hold; the rest is lost]\n", kernel.name);
  }
  return text;
}

}  // namespace ly::runtime
