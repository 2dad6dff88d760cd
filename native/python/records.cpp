// The work on a pipeline's records that is done for each packet, which Python would make slow.
// Python opens capture files through libpcap, and hands over the handles and the functions.
#include "records.h"

#include <pybind11/stl.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <sys/time.h>
#include <tuple>
#include <vector>

extern "C" {
#include "abi.h"
#include "net/outbox.h"
}

namespace py = pybind11;

namespace {

constexpr uint64_t SECOND = 1000000000;

// libpcap's pcap_pkthdr. Its fraction of a second is in the unit that the handle was opened with.
struct Header {
    timeval time;
    uint32_t captured;
    uint32_t length;
};

// Calls `visit` with each record and all of its bytes, for as long as that returns true.
template <class Visit> void each_record(std::string_view records, Visit visit)
{
    while (!records.empty()) {
        ub_record record{};
        records.copy(reinterpret_cast<char *>(&record), sizeof(record));
        size_t size = sizeof(record) + record.size;
        if (size > records.size())
            throw py::value_error("a record is cut off");
        if (!visit(record, records.substr(0, size)))
            return;
        records.remove_prefix(size);
    }
}

// Reads capture files as one, in the order of their times.
class Merger {
  public:
    // For each file: libpcap's handle, the origin of its records, and whether it is paced.
    Merger(uintptr_t next_ex, const std::vector<std::tuple<uintptr_t, uint16_t, bool>> &given,
           uint32_t longest)
        : next(reinterpret_cast<Next>(next_ex)), longest(longest)
    {
        for (auto [handle, origin, paced] : given)
            files.push_back({handle, origin, paced});
    }

    // Returns about `size` bytes of records. It stops at a paced packet that is later than `now`.
    py::bytes read(size_t size, std::optional<uint64_t> now)
    {
        records.clear();
        early.reset();
        {
            py::gil_scoped_release unlocked;
            for (File *file = nullptr; records.size() < size && (file = earliest());) {
                if (file->paced && (!now || file->ns > *now)) {
                    early = file->ns;
                    break;
                }
                take(*file);
            }
        }
        return records;
    }

    std::optional<uint64_t> early; // the time of that packet
    std::optional<size_t> failed;  // which file could not be read on

  private:
    using Next = int (*)(uintptr_t, const Header **, const char **);
    enum { PACKET = 1, END_OF_FILE = -2 };

    struct File {
        uintptr_t handle;
        uint16_t origin;
        bool paced;
        int status = 0; // 0 until its next packet has been read
        const Header *header = nullptr;
        const char *data = nullptr;
        uint64_t ns = 0;
    };

    File *earliest()
    {
        File *found = nullptr;
        for (File &file : files) {
            if (!file.status)
                file.status = next(file.handle, &file.header, &file.data);
            if (file.status == PACKET) {
                timeval time = file.header->time;
                file.ns = time.tv_sec < 0 ? 0 : time.tv_sec * SECOND + time.tv_usec;
            }
            if (file.status != PACKET && file.status != END_OF_FILE)
                failed = &file - files.data();
            else if (file.status == PACKET && (!found || file.ns < found->ns))
                found = &file;
        }
        return failed ? nullptr : found;
    }

    void take(File &file)
    {
        uint32_t size = std::min(file.header->captured, longest);
        ub_record record{file.ns, size, std::max(file.header->length, size) - size, 0, file.origin};
        records.append(reinterpret_cast<char *>(&record), sizeof(record)).append(file.data, size);
        file.status = 0;
    }

    Next next;
    uint32_t longest;
    std::vector<File> files;
    std::string records;
};

void dump_records(uintptr_t pcap_dump, uintptr_t dumper, std::string_view records, uint32_t snaplen,
                  bool nano)
{
    auto *dump = reinterpret_cast<void (*)(uintptr_t, const Header *, const char *)>(pcap_dump);
    py::gil_scoped_release unlocked;
    each_record(records, [&](ub_record record, std::string_view bytes) {
        uint32_t size = record.size;
        auto fraction = static_cast<suseconds_t>(record.ns % SECOND);
        timeval time{static_cast<time_t>(record.ns / SECOND), nano ? fraction : fraction / 1000};
        Header header{time, std::min(size, snaplen), size + record.uncaptured};
        dump(dumper, &header, bytes.data() + sizeof(record));
        return true;
    });
}

// The records of each kind and origin.
py::dict sort_records(const py::bytes &records)
{
    using Key = std::pair<uint16_t, uint16_t>;
    std::map<Key, std::vector<std::string_view>> sorted;
    each_record(records, [&](ub_record record, std::string_view bytes) {
        auto &runs = sorted[{+record.kind, +record.origin}];
        if (!runs.empty() && runs.back().end() == bytes.begin())
            runs.back() = {runs.back().data(), runs.back().size() + bytes.size()};
        else
            runs.push_back(bytes);
        return true;
    });
    py::dict result;
    for (const auto &[key, runs] : sorted) {
        std::string joined;
        for (size_t i = 0; sorted.size() > 1 && i < runs.size(); i++)
            joined += runs[i];
        result[py::cast(key)] = sorted.size() > 1 ? py::bytes(joined) : records;
    }
    return result;
}

// How many bytes from `start` on are whole records, if there is room for `most`.
size_t whole_records(std::string_view records, size_t start, size_t most)
{
    size_t size = 0;
    each_record(records.substr(start), [&](ub_record, std::string_view bytes) {
        bool fits = size + bytes.size() <= most;
        size += fits ? bytes.size() : 0;
        return fits;
    });
    return size;
}

} // namespace

void bind_records(py::module_ &module)
{
    py::class_<Merger>(module, "Merger")
        .def(py::init<uintptr_t, std::vector<std::tuple<uintptr_t, uint16_t, bool>>, uint32_t>())
        .def("read", &Merger::read)
        .def_readonly("early", &Merger::early)
        .def_readonly("failed", &Merger::failed);
    module.def("dump_records", dump_records);
    module.def("sort_records", sort_records);
    module.def("whole_records", whole_records);
}
