/* The messages of the element Control. docs/replace.md describes the exchange. */
#pragma once

#include "bundle.h"

#define UB_CONTROL_MAGIC "UniBPFc1"

/* Followed by a file's path in the shared folder, and a signature of all that. With no path and no
 * signature, it only asks for the ticket. */
struct ub_control_request {
    char magic[8];
    uint8_t ticket[16]; /* random, and good for one request */
    uint64_t element;
    uint64_t sequence; /* the sender's own, which the reply repeats */
    uint8_t key[UB_KEY_SIZE];
};

/* The last also answers a request whose ticket is no longer good. */
enum ub_control_status { UB_CONTROL_DONE, UB_CONTROL_FAILED, UB_CONTROL_TICKET };

/* Followed by text. */
struct ub_control_reply {
    char magic[8];
    uint8_t ticket[16];
    uint64_t status;
    uint64_t sequence;
};
