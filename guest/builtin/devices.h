/* Gives the port its unibpf_port_net functions. No card is touched until a pipeline opens it. */
#pragma once

/* It keeps the command line. */
void devices_init(const char *command_line);
