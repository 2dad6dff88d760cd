/* The exercise as the application of the built-in guest. */
#include "app.h"
#include "exercise.h"

/* Not the exercise's function of this name. */
__attribute__((noinline, patchable_function_entry(5))) static void serve(void)
{
    __asm__ volatile("");
}

static void start(const char *command_line)
{
    serve();
    exercise_start();
}

static uint64_t poll(void)
{
    exercise_round();
    return 200000;
}

const struct app guest_app = {"exercise", start, poll};
