// unibpf._native: the verifier, the bundle format, and the runtime in this process.
#include "bind_bundle.h"
#include "records.h"
#include "stamps.h"

#include <pybind11/stl.h>
#include <verifier.h>

#include <cstdlib>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

extern "C" {
#include "bundle.h"
#include "code.h"
#include "console/console.h"
#include "faults.h"
#include "net/sizes.h"
#include "port.h"
#include "probes/probes.h"
}

namespace py = pybind11;

namespace {

class Runtime {
  public:
    explicit Runtime(const std::string &settings)
    {
        const char *error = nullptr;
        runtime.reset(unibpf_start(settings.c_str(), &output, &error));
        if (!runtime)
            throw py::value_error(error);
    }

    // Types at the console, and returns what the runtime wrote back.
    py::bytes exchange(std::string_view input)
    {
        return exchange_with(input, nullptr);
    }

    // The same, while a pipeline's records go in and out beside the console.
    py::tuple exchange_records(std::string_view input, std::string_view records)
    {
        auto append = [](void *to, ub_span bytes) {
            static_cast<std::string *>(to)->append(reinterpret_cast<const char *>(bytes.start),
                                                   bytes.size);
        };
        static thread_local std::string taken; // which keeps its memory
        taken.clear();
        ub_bypass bypass{
            {reinterpret_cast<const uint8_t *>(records.data()), records.size()}, append, &taken};
        py::bytes reply = exchange_with(input, &bypass);
        return py::make_tuple(reply, py::bytes(taken));
    }

    void admit(std::string_view bundle, const char *engine)
    {
        check_admission(runtime.get(), bundle, engine);
    }

  private:
    py::bytes exchange_with(std::string_view input, ub_bypass *bypass)
    {
        std::string reply;
        {
            py::gil_scoped_release unlocked;
            std::lock_guard<std::mutex> only_us(lock);
            catch_faults();
            ub_console_bypass(runtime.get(), bypass);
            unibpf_console_input(runtime.get(), input.data(), input.size());
            ub_console_bypass(runtime.get(), nullptr);
            reply.swap(output);
        }
        return reply;
    }

    std::string output;
    std::mutex lock;
    std::unique_ptr<unibpf, decltype(&unibpf_stop)> runtime{nullptr, unibpf_stop};
};

bool interrupted()
{
    py::gil_scoped_acquire locked;
    return PyErr_CheckSignals() != 0;
}

std::string verify(const std::string &request, std::string_view code)
{
    std::unique_ptr<char, decltype(&unibpf_verdict_free)> verdict{nullptr, unibpf_verdict_free};
    {
        py::gil_scoped_release unlocked;
        const auto *start = reinterpret_cast<const uint8_t *>(code.data());
        verdict.reset(unibpf_verify(request.c_str(), start, code.size(), interrupted));
    }
    if (PyErr_Occurred())
        throw py::error_already_set();
    return verdict.get();
}

py::tuple check_code(std::string_view bytes)
{
    std::vector<ub_instruction> code(bytes.size() / sizeof(ub_instruction));
    bytes.copy(reinterpret_cast<char *>(code.data()), code.size() * sizeof(ub_instruction));
    std::vector<uint32_t> costs(code.size());
    uint32_t at = 0;
    const char *flaw = ub_code_check(code.data(), code.size(), costs.data(), &at);
    return py::make_tuple(flaw, at, costs);
}

} // namespace

extern "C" void unibpf_port_console_write(void *console, const char *text, size_t size)
{
    static_cast<std::string *>(console)->append(text, size);
}

// Python's other threads already run: the console is called without the interpreter's lock.
extern "C" void unibpf_port_yield(void)
{
}

// Python has no function to probe, so nothing is ever patched.
extern "C" unibpf_image unibpf_port_image(void)
{
    return {};
}

extern "C" void unibpf_port_patch(void *code, const void *bytes, size_t size)
{
    std::abort();
}

PYBIND11_MODULE(_native, module)
{
    py::class_<Runtime>(module, "Runtime")
        .def(py::init<const std::string &>())
        .def("admit", &Runtime::admit)
        .def("exchange", &Runtime::exchange)
        .def("exchange_records", &Runtime::exchange_records);
    module.def("verify", verify);
    module.def("check_code", check_code);
    bind_bundle(module);
    bind_records(module);
    module.def("stamp", stamp);

#define EXPORT(name) module.attr(#name) = static_cast<int64_t>(UB_##name)
    EXPORT(ABI);
    EXPORT(MAX_INSTRUCTIONS);
    EXPORT(MAX_PROGRAMS);
    EXPORT(MAX_HELPERS);
    EXPORT(MAX_MAPS);
    EXPORT(MAX_PROBES);
    EXPORT(MAX_EXTENSIONS);
    EXPORT(MAX_BUNDLE);
    EXPORT(MAX_DATA);
    EXPORT(MAX_LINE);
    EXPORT(PIECE);
    EXPORT(FRAME_SIZE);
    EXPORT(MAX_FRAMES);
    EXPORT(STACK_TOP);
    EXPORT(GATE_SIZE);
    EXPORT(GATE_OUT_OF_BUDGET);
    EXPORT(GATE_TOO_DEEP);
    EXPORT(GATE_FIRST_HELPER);
    EXPORT(SECTION_TYPE);
    EXPORT(SECTION_HELPER);
    EXPORT(SECTION_PARTS);
    EXPORT(SECTION_ELEMENT);
    EXPORT(SECTION_NOTES);
    EXPORT(MAX_ELEMENTS);
    EXPORT(MAX_HELD);
    EXPORT(MAX_FRAME);
    EXPORT(MAX_BACKLOG);
    EXPORT(VERIFIED);
    EXPORT(STRICT_DIVISION);
    EXPORT(TERMINATION);
    EXPORT(MAP_READ_ONLY);
    EXPORT(MAP_DATA);
    module.attr("MAX_DEVICES") = static_cast<int>(UNIBPF_MAX_DEVICES);
    module.attr("TABLE_ENTRY_SIZE") = sizeof(ub_table_entry);
}
