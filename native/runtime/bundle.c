#include "bundle.h"

#include "memory.h"
#include "signature.h"

const struct ub_header *ub_bundle_header(struct ub_span bytes, struct ub_text *error)
{
    const struct ub_header *header = (const void *)bytes.start;
    if (bytes.size < sizeof(header->magic) ||
        memcmp(header->magic, UB_MAGIC, sizeof(header->magic)) != 0)
        ub_print(error, "this is not a bundle");
    else if (bytes.size < sizeof(*header) + UB_SIGNATURE_SIZE)
        ub_print(error, "the bundle is cut off after %zu bytes", bytes.size);
    else if (header->version != UB_FORMAT_VERSION)
        ub_print(error, "the bundle has format version %u, and only version %u is known",
                 header->version, UB_FORMAT_VERSION);
    else if (header->algorithm != UB_ED25519)
        ub_print(error, "the bundle is signed with unknown algorithm %u", header->algorithm);
    else if (bytes.size != header->size)
        ub_print(error, "the bundle is %s: it has %zu bytes, and its header says %u",
                 bytes.size < header->size ? "cut off" : "too long", bytes.size, header->size);
    else
        return header;
    return NULL;
}

/* Removes `size` bytes from the front of a span. Returns NULL if it has fewer. */
static const void *take(struct ub_span *span, size_t size)
{
    if (span->size < size)
        return NULL;
    span->start += size;
    span->size -= size;
    return span->start - size;
}

static bool terminated(const char *name, size_t size)
{
    return name[size - 1] == '\0';
}

static bool add_map(struct ub_bundle *bundle, struct ub_span body)
{
    const struct ub_map_definition *definition = take(&body, sizeof(*definition));
    if (!definition || !terminated(definition->name, UB_NAME_SIZE) ||
        bundle->map_count == UB_COUNT(bundle->maps))
        return false;
    bundle->maps[bundle->map_count++] = (struct ub_bundle_map){definition, body};
    return true;
}

static bool add_program(struct ub_bundle *bundle, struct ub_span body)
{
    const char *name = take(&body, UB_NAME_SIZE);
    if (!name || !terminated(name, UB_NAME_SIZE) ||
        bundle->program_count == UB_COUNT(bundle->programs))
        return false;
    bundle->programs[bundle->program_count++] = (struct ub_bundle_program){name, body};
    return true;
}

static bool add_native(struct ub_bundle *bundle, struct ub_span body)
{
    const struct ub_native_header *header = take(&body, sizeof(*header));
    if (!header || !terminated(header->architecture, sizeof(header->architecture)) ||
        header->entry >= body.size || bundle->native_count == UB_COUNT(bundle->natives))
        return false;
    bundle->natives[bundle->native_count++] = (struct ub_bundle_native){header, body};
    return true;
}

static bool add_parts(struct ub_bundle *bundle, struct ub_span body)
{
    bundle->parts = (const void *)body.start;
    bundle->part_count = body.size / sizeof(struct ub_part);
    for (const struct ub_part *part = NULL; (part = take(&body, sizeof(*part)));)
        if (part->map >= bundle->map_count || !terminated(part->name, UB_NAME_SIZE) ||
            (uint64_t)part->offset + part->size > bundle->maps[part->map].definition->value_size)
            return false;
    return !body.size;
}

static bool set_once(struct ub_span *field, struct ub_span body)
{
    bool first = !field->start;
    *field = body;
    return first;
}

static bool add_section(struct ub_bundle *bundle, uint32_t type, struct ub_span body)
{
    switch (type) {
    case UB_SECTION_CLAIMS:
        if (bundle->claims || body.size != sizeof(*bundle->claims))
            return false;
        bundle->claims = (const void *)body.start;
        return terminated(bundle->claims->verifier, UB_NAME_SIZE);
    case UB_SECTION_TYPE:
        return set_once(&bundle->type, body);
    case UB_SECTION_HELPER:
        if (bundle->helper_count == UB_COUNT(bundle->helpers))
            return false;
        bundle->helpers[bundle->helper_count++] = body;
        return true;
    case UB_SECTION_MAP:
        return add_map(bundle, body);
    case UB_SECTION_PROGRAM:
        return add_program(bundle, body);
    case UB_SECTION_NATIVE:
        return add_native(bundle, body);
    case UB_SECTION_PARTS:
        return add_parts(bundle, body);
    case UB_SECTION_NOTES:
        return set_once(&bundle->notes, body);
    default:
        return type & UB_SECTION_OPTIONAL;
    }
}

bool ub_bundle_open(struct ub_span bytes, struct ub_span *sections, struct ub_text *error)
{
    const struct ub_header *header = ub_bundle_header(bytes, error);
    if (!header)
        return false;
    if (!ub_is_signed(bytes, header->key))
        return ub_fail(error, "the bundle's signature is wrong: it was changed after signing");
    *sections = (struct ub_span){bytes.start + sizeof(*header),
                                 bytes.size - sizeof(*header) - UB_SIGNATURE_SIZE};
    return true;
}

bool ub_take_section(struct ub_span *sections, uint32_t *type, struct ub_span *body)
{
    const struct ub_section *section = take(sections, sizeof(*section));
    if (!section)
        return false;
    *type = section->type;
    *body = (struct ub_span){take(sections, ub_round_up(section->size, 8)), section->size};
    return body->start;
}

struct ub_span ub_find_section(struct ub_span sections, uint32_t type)
{
    uint32_t found = 0;
    for (struct ub_span body; ub_take_section(&sections, &found, &body);)
        if (found == type)
            return body;
    return (struct ub_span){0};
}

bool ub_bundle_parse(struct ub_bundle *bundle, struct ub_span bytes, struct ub_text *error)
{
    struct ub_span sections = {0};
    memset(bundle, 0, sizeof(*bundle));
    bundle->header = (const void *)bytes.start;
    bundle->parts = (const void *)bytes.start; /* a list without entries still has an end */
    if (!ub_bundle_open(bytes, &sections, error))
        return false;
    while (sections.size) {
        uint32_t type = 0;
        struct ub_span body;
        if (!ub_take_section(&sections, &type, &body))
            return ub_fail(error, "a section runs past the end of the bundle");
        if (type == UB_SECTION_ELEMENT)
            return ub_fail(error, "this is the bundle of a pipeline, not of a program");
        if (!add_section(bundle, type, body))
            return ub_fail(error, "the bundle has an unknown or malformed section of type %u",
                           type);
    }
    if (!bundle->claims || !bundle->type.start || !bundle->program_count)
        return ub_fail(error, "the bundle lacks its claims, its program type or a program");
    return true;
}
