#include "bind_bundle.h"

#include <pybind11/stl.h>

#include <array>
#include <memory>
#include <string_view>
#include <vector>

extern "C" {
#include "admission.h"
#include "bundle.h"
}

namespace py = pybind11;

namespace {

py::bytes to_bytes(const void *start, size_t size)
{
    return {static_cast<const char *>(start), size};
}

py::bytes to_bytes(ub_span span)
{
    return to_bytes(span.start, span.size);
}

// Names are for the guest's messages. The notes have them whole.
template <size_t Size> void set_name(char (&field)[Size], std::string_view name)
{
    name.copy(field, Size - 1);
}

py::bytes plain_section(uint32_t type, std::string_view body)
{
    ub_section head{type, static_cast<uint32_t>(body.size())};
    std::string bytes(reinterpret_cast<const char *>(&head), sizeof(head));
    return bytes.append(body).append(-body.size() % 8, '\0');
}

template <typename Record>
py::bytes section(uint32_t type, const Record &record, const py::bytes &body)
{
    std::string bytes(reinterpret_cast<const char *>(&record), sizeof(record));
    return plain_section(type, bytes.append(std::string_view(body)));
}

py::bytes header(std::string_view key, uint32_t sections_size)
{
    ub_header record{{}, UB_FORMAT_VERSION, UB_ED25519, 0, {}};
    record.size = sizeof(record) + sections_size + UB_SIGNATURE_SIZE;
    std::string_view(UB_MAGIC).copy(reinterpret_cast<char *>(record.magic), sizeof(record.magic));
    key.copy(reinterpret_cast<char *>(record.key), sizeof(record.key));
    return to_bytes(&record, sizeof(record));
}

py::bytes claims_section(uint32_t abi, uint32_t checks, uint64_t not_before, uint64_t not_after,
                         std::string_view verifier)
{
    ub_claims record{abi, checks, not_before, not_after, {}};
    set_name(record.verifier, verifier);
    return section(UB_SECTION_CLAIMS, record, {});
}

py::bytes map_section(std::string_view name, uint32_t type, uint32_t key_size, uint32_t value_size,
                      uint32_t max_entries, uint32_t flags, std::optional<uint32_t> inner,
                      const py::bytes &entries)
{
    ub_map_definition record{
        type, key_size, value_size, max_entries, flags, inner.value_or(UB_NO_MAP), {}};
    set_name(record.name, name);
    return section(UB_SECTION_MAP, record, entries);
}

py::bytes program_section(std::string_view name, const py::bytes &code)
{
    char record[UB_NAME_SIZE] = {};
    set_name(record, name);
    return section(UB_SECTION_PROGRAM, record, code);
}

py::bytes native_section(std::string_view architecture, uint32_t entry, const py::bytes &code)
{
    ub_native_header record{{}, entry};
    set_name(record.architecture, architecture);
    return section(UB_SECTION_NATIVE, record, code);
}

py::bytes part(uint64_t id, uint64_t layout, uint32_t map, bool is_global, uint32_t offset,
               uint32_t size, std::string_view name)
{
    ub_part record{id, layout, map, is_global, offset, size, {}};
    set_name(record.name, name);
    return to_bytes(&record, sizeof(record));
}

py::dict describe(const ub_bundle &bundle)
{
    using namespace py::literals;
    py::list helpers;
    py::list maps;
    py::list programs;
    py::list natives;
    for (uint32_t i = 0; i < bundle.helper_count; i++)
        helpers.append(to_bytes(bundle.helpers[i]));
    for (uint32_t i = 0; i < bundle.map_count; i++) {
        const ub_map_definition &map = *bundle.maps[i].definition;
        auto inner = map.inner == UB_NO_MAP ? std::nullopt : std::optional(map.inner);
        maps.append(py::dict("type"_a = map.type, "key_size"_a = map.key_size,
                             "value_size"_a = map.value_size, "max_entries"_a = map.max_entries,
                             "flags"_a = map.flags, "inner"_a = inner,
                             "entries"_a = to_bytes(bundle.maps[i].entries)));
    }
    for (uint32_t i = 0; i < bundle.program_count; i++)
        programs.append(to_bytes(bundle.programs[i].code));
    for (uint32_t i = 0; i < bundle.native_count; i++)
        natives.append(py::bytes(bundle.natives[i].header->architecture));
    const ub_claims &claims = *bundle.claims;
    return py::dict("key"_a = to_bytes(bundle.header->key, UB_KEY_SIZE), "abi"_a = claims.abi,
                    "checks"_a = claims.checks, "not_before"_a = claims.not_before,
                    "not_after"_a = claims.not_after, "verifier"_a = py::bytes(claims.verifier),
                    "type"_a = to_bytes(bundle.type), "helpers"_a = helpers, "maps"_a = maps,
                    "programs"_a = programs, "architectures"_a = natives,
                    "notes"_a = to_bytes(bundle.notes));
}

// Gives `read` an aligned copy, and raises its error if it fails.
template <typename Read> auto reading(std::string_view bytes, Read read)
{
    std::vector<uint64_t> aligned(bytes.size() / 8 + 1);
    bytes.copy(reinterpret_cast<char *>(aligned.data()), bytes.size());
    std::array<char, 256> message{};
    ub_text error{message.data(), 0, message.size() - 1};
    auto result = read({reinterpret_cast<const uint8_t *>(aligned.data()), bytes.size()}, &error);
    if (error.used)
        throw py::value_error(message.data());
    return result;
}

py::dict parse(std::string_view bytes)
{
    return reading(bytes, [](ub_span span, ub_text *error) {
        auto bundle = std::make_unique<ub_bundle>();
        return ub_bundle_parse(bundle.get(), span, error) ? describe(*bundle) : py::dict();
    });
}

py::tuple open_bundle(std::string_view bytes)
{
    return reading(bytes, [](ub_span span, ub_text *error) -> py::tuple {
        ub_span sections{};
        if (!ub_bundle_open(span, &sections, error))
            return py::tuple();
        const auto *header = reinterpret_cast<const ub_header *>(span.start);
        return py::make_tuple(to_bytes(header->key, UB_KEY_SIZE), to_bytes(sections));
    });
}

py::list split_sections(std::string_view bytes)
{
    return reading(bytes, [](ub_span sections, ub_text *) {
        py::list found;
        uint32_t type = 0;
        for (ub_span body{}; ub_take_section(&sections, &type, &body);)
            found.append(py::make_tuple(type, to_bytes(body)));
        return found;
    });
}

py::bytes pipeline_notes(std::string_view bytes)
{
    return reading(bytes, [](ub_span span, ub_text *error) {
        ub_span sections{};
        if (ub_bundle_open(span, &sections, error) &&
            !ub_find_section(sections, UB_SECTION_ELEMENT).start)
            ub_print(error, "this is the bundle of a program, not of a pipeline");
        return to_bytes(ub_find_section(sections, UB_SECTION_NOTES));
    });
}

/* Its own, apart from those of its programs. 0 is never. */
uint64_t pipeline_not_after(std::string_view bytes)
{
    return reading(bytes, [](ub_span span, ub_text *error) {
        ub_span sections{};
        ub_span found{};
        if (ub_bundle_open(span, &sections, error))
            found = ub_find_section(sections, UB_SECTION_CLAIMS);
        return found.size == sizeof(ub_claims)
                   ? reinterpret_cast<const ub_claims *>(found.start)->not_after
                   : 0;
    });
}

} // namespace

void check_admission(unibpf *runtime, std::string_view bundle, const char *engine)
{
    reading(bundle, [&](ub_span span, ub_text *error) {
        if (would_admit(runtime, span, engine, error))
            error->used = 0;
        return 0;
    });
}

void bind_bundle(py::module_ &module)
{
    module.attr("MAGIC") = py::bytes(UB_MAGIC);
#define EXPORT(name) module.attr(#name) = static_cast<int64_t>(UB_##name)
    EXPORT(HARDWARE_ISOLATION);
    EXPORT(WITHOUT_BOX);
    EXPORT(WITHOUT_BUDGET);
    EXPORT(BOX_SPAN);
    EXPORT(BOX_MARGIN);
    EXPORT(NATIVE_STACK);
    EXPORT(MAX_INLINED);
    EXPORT(CURRENT);
    EXPORT(SLOT_VALUE);
    EXPORT(SLOT_SIZE);
    EXPORT(LIGHT_RUN);
    EXPORT(SCOUT);
    EXPORT(MAX_TAIL_CALLS);
    module.attr("TABLE_OFFSET") = offsetof(ub_table_entry, offset);
    module.attr("TABLE_SEED") = offsetof(ub_table_entry, seed);
    module.def("bundle_header", header);
    module.def("plain_section", plain_section);
    module.def("claims_section", claims_section);
    module.def("pipeline_not_after", pipeline_not_after);
    module.def("map_section", map_section);
    module.def("program_section", program_section);
    module.def("native_section", native_section);
    module.def("part", part);
    module.def("open_bundle", open_bundle);
    module.def("split_sections", split_sections);
    module.def("pipeline_notes", pipeline_notes);
    module.def("parse_bundle", parse);
}
