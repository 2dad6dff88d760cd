/* Whether a bundle may run here: its key, its claims, and the spec that it was verified against. */
#include "extension.h"
#include "runtime.h"

bool ub_admit_key(const struct unibpf *runtime, const uint8_t *key, struct ub_text *error)
{
    const struct ub_settings *settings = &runtime->settings;
    for (uint32_t i = 0; i < settings->key_count; i++)
        if (memcmp(settings->keys[i], key, UB_KEY_SIZE) == 0)
            return true;
    if (!settings->key_count)
        return ub_fail(error, "this guest trusts no key, so it loads nothing");
    ub_print(error, "the bundle is signed with key ");
    ub_write_hex(error, key, 8);
    return ub_fail(error, ", which this guest does not trust");
}

bool ub_admit_claims(const struct ub_claims *claims, struct ub_text *error)
{
    if (claims->abi != UB_ABI)
        return ub_fail(error, "the bundle was made for ABI %u, and this guest has ABI %u",
                       claims->abi, UB_ABI);
    if (claims->checks & ~UB_ALL_CHECKS)
        return ub_fail(error, "the bundle makes a claim that this guest does not know");
    if (!claims->not_before && !claims->not_after)
        return true;
    uint64_t now = unibpf_port_unix_seconds();
    if (now < claims->not_before)
        return ub_fail(error, "the bundle is not valid for another %lu seconds",
                       claims->not_before - now);
    if (claims->not_after && now > claims->not_after)
        return ub_fail(error, "the bundle expired %lu seconds ago", now - claims->not_after);
    return true;
}

static bool check_policy(const struct ub_extension *extension, struct ub_text *error)
{
    const struct ub_settings *settings = &extension->runtime->settings;
    if (settings->lab)
        return true;
    if (ub_claims(extension, UB_WITHOUT_BOX | UB_WITHOUT_BUDGET))
        return ub_fail(error, "the bundle omits its box or its budget, and this guest was booted "
                              "without lab");
    if (ub_claims(extension, UB_VERIFIED))
        return true;
    if (!settings->allow_unverified)
        return ub_fail(error, "the bundle is unverified, and this guest was booted without "
                              "allow_unverified");
    return !extension->type->privileged ||
           ub_fail(error, "an unverified program cannot have the privileged type %s",
                   extension->type->name);
}

bool ub_admit_isolation(struct ub_extension *extension, struct ub_text *error)
{
    if (extension->engine != &ub_native_engine)
        return ub_fail(error, "only the engine native has hardware isolation");
    const char *lack = unibpf_port_isolation(&extension->run.isolation.rights);
    extension->run.isolation.used = true;
    return !lack || ub_fail(error, "this guest has no hardware isolation: %s", lack);
}

static bool mismatch(struct ub_text *error, const char *what, struct ub_span wording)
{
    ub_print(error, "the bundle was verified against a %s that this guest does not have: ", what);
    ub_write(error, wording.start, ub_min(wording.size, 300));
    return false;
}

static bool match_spec(struct ub_extension *extension, struct ub_text *error)
{
    const struct ub_bundle *bundle = &extension->bundle;
    extension->type = ub_spec_find_type(bundle->type);
    if (!extension->type)
        return mismatch(error, "program type", bundle->type);
    for (uint32_t i = 0; i < bundle->helper_count; i++) {
        extension->helpers[i] = ub_spec_find_helper(bundle->helpers[i], extension->type,
                                                    extension->runtime->settings.lab);
        if (!extension->helpers[i])
            return mismatch(error, "helper", bundle->helpers[i]);
        extension->uses_extents |= extension->helpers[i]->uses_extent;
    }
    return true;
}

bool ub_admit(struct ub_extension *extension, struct ub_span bundle, struct ub_text *error)
{
    const struct ub_header *header = ub_bundle_header(bundle, error);
    return header && ub_admit_key(extension->runtime, header->key, error) &&
           ub_bundle_parse(&extension->bundle, bundle, error) &&
           ub_admit_claims(extension->bundle.claims, error) && match_spec(extension, error) &&
           check_policy(extension, error) &&
           (!ub_claims(extension, UB_HARDWARE_ISOLATION) || ub_admit_isolation(extension, error));
}
