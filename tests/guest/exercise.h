#pragma once

void exercise_start(void);
void exercise_round(void);
/* For a carrier that can interrupt a round at any instruction. */
void exercise_interrupt(void);
