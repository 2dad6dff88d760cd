/* The bundles inside the image. They are admitted as any other, and one that is not ends the boot.
 */
#pragma once

#include "port.h"

void preload_programs(struct unibpf *runtime);
void preload_pipeline(struct unibpf *runtime);
