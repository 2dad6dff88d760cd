/* The exercise as a Linux program, where it runs natively, has vector registers, and is interrupted
 * by signals. */
#include "exercise.h"
#include "linux_carrier.h"

#include <signal.h>
#include <sys/time.h>

static void on_alarm(int number)
{
    exercise_interrupt();
}

void unibpf_port_yield(void)
{
    exercise_round();
}

int main(int count, char **arguments)
{
    exercise_start();
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm, .sa_flags = SA_RESTART}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 100}, {0, 100}}, NULL);
    carrier_serve(arguments[1], exercise_round);
}
