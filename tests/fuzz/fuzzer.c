/* The libFuzzer target. For each input it starts a runtime and types a script at its console.
 *
 * The folder $FUZZ_FOLDER has the script, in which each of these stands for the input:
 *   $T  as it is
 *   $B  as the sections of a bundle, given as SIZE OFFSET HEX
 *   $C  as PROGRAM_LENGTH instructions
 *   $P  as packets: a source's number and a frame, with two bytes 0xfe before the next
 * If it has several scripts, with form feeds between them, the input's first byte picks one. */
#define _GNU_SOURCE
#include "code.h"
#include "faults.h"
#include "fuzzed_port.h"
#include "net/outbox.h"
#include "runtime.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PROGRAM_LENGTH = 96, LONGEST_FILE = 4 << 20 };
#define ZEROS "0000000000000000"

static struct unibpf *runtime;
static struct ub_span scripts[256];
static size_t script_count;

static void type(const void *text, size_t size)
{
    unibpf_console_input(runtime, text, size);
}

static void type_hex(const void *bytes, size_t size)
{
    struct ub_text hex = {malloc(2 * size + 1), .size = 2 * size};
    ub_write_hex(&hex, bytes, size);
    type(hex.start, hex.used);
    free(hex.start);
}

static void type_bundle(const uint8_t *sections, size_t size)
{
    struct ub_header header = {UB_MAGIC, UB_FORMAT_VERSION, UB_ED25519,
                               sizeof(header) + size + UB_SIGNATURE_SIZE};
    char words[32];
    type(words, sprintf(words, "%u 0 ", header.size));
    type_hex(&header, sizeof(header));
    type_hex(sections, size);
    type_hex((uint8_t[UB_SIGNATURE_SIZE]){0}, UB_SIGNATURE_SIZE);
}

/* One bad instruction has a whole program refused, so each gives way to one that does nothing. */
static void type_code(const uint8_t *bytes, size_t size)
{
    static const struct ub_instruction exit = {0x95}, nothing = {0xbf};
    struct ub_instruction code[PROGRAM_LENGTH];
    for (size_t i = 0; i < PROGRAM_LENGTH; i++)
        code[i] = exit;
    memcpy(code, bytes, ub_min(size / 8, PROGRAM_LENGTH - 1) * 8);
    uint32_t at = 0;
    for (int tries = 0; tries < 16; tries++, code[at] = nothing)
        if (!ub_code_check(code, PROGRAM_LENGTH, (uint32_t[PROGRAM_LENGTH]){0}, &at))
            break;
    type_hex(code, sizeof(code));
}

static void type_packets(const uint8_t *start, size_t size)
{
    for (const uint8_t *end = start + size, *next = NULL; start < end; start = next + 2) {
        next = memmem(start + 1, end - start - 1, "\xfe\xfe", 2) ?: end;
        struct ub_record record = {.size = next - start - 1, .origin = *start};
        type_hex(&record, sizeof(record));
        type_hex(start + 1, record.size);
    }
}

static struct ub_span read_file(const char *name)
{
    char *path = NULL;
    assert(asprintf(&path, "%s/%s", getenv("FUZZ_FOLDER"), name) > 0);
    FILE *file = fopen(path, "rb");
    uint8_t *bytes = malloc(LONGEST_FILE);
    assert(file);
    size_t size = fread(bytes, 1, LONGEST_FILE, file);
    assert(feof(file));
    fclose(file);
    free(path);
    return (struct ub_span){bytes, size};
}

int LLVMFuzzerInitialize(int *count, char ***words)
{
    struct ub_span all = read_file("script");
    for (const uint8_t *at = all.start, *end = at + all.size, *stop; at < end; at = stop + 1) {
        stop = memchr(at, '\f', end - at) ?: end;
        scripts[script_count++] = (struct ub_span){at, stop - at};
    }
    shared_file = read_file("shared");
    verbose = getenv("FUZZ_VERBOSE");
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t size)
{
    const char *error = NULL;
    struct ub_span script = scripts[0];
    if (script_count > 1 && size) {
        script = scripts[*input++ % script_count];
        size--;
    }
    catch_faults();
    runtime = unibpf_start("unibpf.allow_unverified unibpf.budget=20000 unibpf.clock=0 "
                           "unibpf.share=/ unibpf.key=" ZEROS ZEROS ZEROS ZEROS,
                           NULL, &error);
    for (const uint8_t *at = script.start, *end = at + script.size; at < end;) {
        const uint8_t *hole = memchr(at, '$', end - at) ?: end;
        type(at, hole - at);
        if (hole < end && hole[1] == 'T')
            type(input, size);
        else if (hole < end)
            (hole[1] == 'B' ? type_bundle : hole[1] == 'C' ? type_code : type_packets)(input, size);
        at = hole + 2;
    }
    unibpf_stop(runtime);
    port_reset();
    return 0;
}
