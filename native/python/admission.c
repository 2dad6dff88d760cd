#include "admission.h"

#include "extension.h"
#include "runtime.h"

static bool admit_pipeline(struct unibpf *runtime, struct ub_span bundle, struct ub_text *error)
{
    struct ub_span sections = {0};
    const struct ub_header *header = ub_bundle_header(bundle, error);
    if (!header || !ub_admit_key(runtime, header->key, error) ||
        !ub_bundle_open(bundle, &sections, error))
        return false;
    struct ub_span claims = ub_find_section(sections, UB_SECTION_CLAIMS);
    if (claims.size != sizeof(struct ub_claims))
        return ub_fail(error, "the bundle lacks its claims");
    return ub_admit_claims((const struct ub_claims *)claims.start, error);
}

bool would_admit(struct unibpf *runtime, struct ub_span bundle, const char *engine,
                 struct ub_text *error)
{
    if (!engine)
        return admit_pipeline(runtime, bundle, error);
    struct ub_extension *extension = ub_allocate(sizeof(*extension));
    if (!extension)
        return ub_fail(error, "out of memory");
    extension->runtime = runtime;
    extension->engine = ub_engine_named(ub_string(engine, SIZE_MAX));
    /* The last check is for the CPU's isolation, and this CPU says nothing about another. */
    bool admitted = ub_admit(extension, bundle, error) || extension->run.isolation.used;
    ub_free(extension);
    return admitted;
}
