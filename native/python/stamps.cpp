// A load from the cache looks at dozens of headers, and os.stat would double the time of each look.
#include "stamps.h"

#include <sys/stat.h>

namespace py = pybind11;

py::list stamp(const py::iterable &paths)
{
    py::list stamps;
    for (py::handle path : paths) {
        auto name = py::reinterpret_steal<py::object>(PyOS_FSPath(path.ptr()));
        py::object encoded;
        if (!name || !PyUnicode_FSConverter(name.ptr(), static_cast<void *>(&encoded.ptr())))
            throw py::error_already_set();
        struct stat status = {};
        if (stat(PyBytes_AsString(encoded.ptr()), &status) == 0) {
            int64_t ns = status.st_ctim.tv_sec * 1000000000 + status.st_ctim.tv_nsec;
            stamps.append(py::make_tuple(name, ns, status.st_size, status.st_ino));
        }
    }
    return stamps;
}
