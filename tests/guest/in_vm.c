/* The exercise as the application of the built-in guest. */
#include "app.h"
#include "exercise.h"

static void start(const char *command_line)
{
    exercise_start();
}

static uint64_t poll(void)
{
    exercise_round();
    return 200000;
}

const struct app guest_app = {"exercise", start, poll};
