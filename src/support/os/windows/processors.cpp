#include "support/os/windows/processors.h"

#include <cstddef>

namespace ly {

std::vector<int> cpus_in(const GROUP_AFFINITY& set) {
  std::vector<int> cpus;
  for (int bit = 0; bit < kCpusInGroup; ++bit) {
    if ((set.Mask >> bit & 1U) != 0) cpus.push_back(set.Group * kCpusInGroup + bit);
  }
  return cpus;
}

std::vector<ProcessorPart> processor_parts(LOGICAL_PROCESSOR_RELATIONSHIP kind) {
  using Record = SYSTEM_LOGICAL_PROCESSOR_INFORMATION_EX;
  DWORD bytes = 0;
  GetLogicalProcessorInformationEx(kind, nullptr, &bytes);
  std::vector<std::byte> records(bytes);
  if (GetLogicalProcessorInformationEx(kind, reinterpret_cast<Record*>(records.data()), &bytes) ==
      0) {
    return {};
  }

  std::vector<ProcessorPart> parts;
  for (std::size_t at = 0; at < bytes;) {
    const Record& record = *reinterpret_cast<const Record*>(&records[at]);
    at += record.Size;
    ProcessorPart part;
    if (kind == RelationCache) {
      if (record.Cache.Type != CacheData && record.Cache.Type != CacheUnified) continue;
      part = {cpus_in(record.Cache.GroupMask), 0, record.Cache.Level, record.Cache.CacheSize};
    } else {
      part.efficiency_class = (&record.Processor.Flags)[1];  // Older headers call it reserved.
      const GROUP_AFFINITY* const groups = record.Processor.GroupMask;
      for (int k = 0; k < record.Processor.GroupCount; ++k) {
        for (const int cpu : cpus_in(groups[k])) part.cpus.push_back(cpu);
      }
    }
    if (!part.cpus.empty()) parts.push_back(std::move(part));
  }
  return parts;
}

}  // namespace ly
