#include "probe/output/files.h"

#include <algorithm>
#include <cerrno>
#include <exception>
#include <filesystem>
#include <fstream>
#include <system_error>

#include "probe/output/text.h"
#include "support/format.h"
#include "support/os/file.h"
#include "support/os/process.h"

namespace ly::probe {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kColumns =
    "format,time,host,processor,case,kind,device,software_device,threads,bytes,status,median,mean,"
    "sd,unit,noisy,reason,phases,samples";

[[noreturn]] void refuse_file(std::string_view flag, const std::string& path, int error) {
  throw Refusal(
      strf("{} cannot write '{}': {}", flag, path, std::generic_category().message(error)));
}

void check_writable(std::string_view flag, const std::string& path) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) refuse_file(flag, path, EISDIR);
  if (is_writable(path)) return;
  if (errno != ENOENT || !is_writable(fs::absolute(path).parent_path().string())) {
    refuse_file(flag, path, errno);
  }
}

/// How new rows must join what a CSV file has.
struct Joint {
  std::string lead;  ///< The header, or the end of an unfinished line, or nothing.
  std::string newline = "\n";
};

/// Allows for what a spreadsheet does to a file: a byte-order mark, quotes and Windows line ends.
Joint joint_of(const std::string& path) {
  std::error_code ignored;
  std::ifstream file;
  if (fs::is_regular_file(path, ignored)) {
    file.open(fs::path(path), std::ios::binary);
    if (!file) refuse_file("--output", path, errno);
  }
  std::string header;
  if (!std::getline(file, header)) return {strf("{}\n", kColumns)};

  Joint joint{"", header.ends_with('\r') ? "\r\n" : "\n"};
  if (header.starts_with("\xEF\xBB\xBF")) header.erase(0, 3);
  if (header.ends_with('\r')) header.pop_back();
  std::erase(header, '"');
  if (header != kColumns) {
    throw Refusal(
        strf("--output cannot append to '{}', whose first line is '{}' where the columns "
             "must be '{}'; name another file",
             path, printable(header.substr(0, 200)), kColumns));
  }
  file.clear();
  if (file.seekg(-1, std::ios::end).get() != '\n') joint.lead = joint.newline;
  return joint;
}

/// Quoted, and never a formula to a spreadsheet.
std::string cell(std::string_view text) {
  if (text.empty()) return "";
  std::string quoted = text.find_first_of("=+-@\t\r") == 0 ? "\"'" : "\"";
  for (const char c : text) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

std::string row_of(const Result& result, const Report& report) {
  const Label& label = result.label;
  const Statistics& s = result.statistics;
  const auto device = std::ranges::find(report.devices, label.device, &DeviceInfo::id);
  const bool has_device = device != report.devices.end();
  std::string phases;
  for (const auto& [phase, samples] : result.phases) {
    phases += strf("{}{}={}", phases.empty() ? "" : "; ", phase, summarize(samples).median);
  }
  std::string samples;
  for (const double sample : result.samples)
    samples += strf(samples.empty() ? "{}" : " {}", sample);
  const std::string figures =
      result.status == Status::ok
          ? strf("{},{},{},{},{}", s.median, s.mean, s.deviation, name_of(label.unit), s.is_noisy())
          : ",,,,";
  return strf("{},{},{},{},{},{},{},{},{},{},{},{},{},{},{}", kFormatVersion, report.time,
              cell(report.host.name), cell(report.host.processor), cell(label.name()),
              name_of(label.kind), cell(has_device ? device->name : ""),
              has_device && device->is_software, label.threads, label.bytes, name_of(result.status),
              figures, cell(result.reason), cell(phases), samples);
}

void append_csv(const std::string& path, const Report& report) {
  const File file(path, File::kAppend | File::kCreate);
  if (!file.is_open()) refuse_file("--output", path, errno);
  file.lock();  // Probes of several machines may share one file.
  const Joint joint = joint_of(path);
  std::string text = joint.lead;
  for (const Result& result : report.results) text += row_of(result, report) + joint.newline;
  const std::int64_t length = file.seek_end();
  if (file.write_all(text)) return;
  const int error = errno;
  file.resize(length);
  refuse_file("--output", path, error);
}

void replace_json(const std::string& path, const Report& report) {
  const std::string text = to_json(report);
  std::error_code ignored;
  if (fs::exists(path, ignored) && !fs::is_regular_file(path, ignored)) {  // Such as a pipe.
    if (!File(path, File::kWrite).write_all(text)) refuse_file("--json", path, errno);
    return;
  }
  const std::string target = fs::weakly_canonical(fs::absolute(path)).string();
  const std::string draft = strf("{}.{}.part", target, process_id());
  const File file(draft, File::kWrite | File::kCreate | File::kTruncate);
  if (!file.take_over_from(target) || !file.write_all(text) || !rename_over(draft, target)) {
    const int error = errno;
    fs::remove(draft, ignored);
    refuse_file("--json", path, error);
  }
}

}  // namespace

void check_files(const Settings& settings) {
  const std::string& csv = settings.csv_path;
  const std::string& json = settings.json_path;
  if (!json.empty()) check_writable("--json", json);
  if (csv.empty()) return;
  check_writable("--output", csv);
  joint_of(csv);
  if (!json.empty() &&
      fs::weakly_canonical(fs::absolute(csv)) == fs::weakly_canonical(fs::absolute(json))) {
    throw Refusal(strf("--output and --json both name '{}'", csv));
  }
}

void write_files(const Settings& settings, const Report& report) {
  std::exception_ptr failure;
  try {
    if (!settings.json_path.empty()) replace_json(settings.json_path, report);
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  if (!settings.csv_path.empty()) append_csv(settings.csv_path, report);
  if (failure) std::rethrow_exception(failure);
}

}  // namespace ly::probe
