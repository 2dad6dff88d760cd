/* The host's would ask for the 32-bit C library. A program uses only types and constants. */
