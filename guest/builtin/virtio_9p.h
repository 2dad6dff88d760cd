/* The shared folder, over virtio and 9P2000.L. It gives the port its two functions for files. */
#pragma once

/* Does nothing if the VM has no shared folder. */
void share_open(const char *command_line);
