// expect: waiting child
#include <sys/wait.h>
#include <unistd.h>

static pid_t start_filter(int channel[2]) {
    pid_t child = fork();
    if (child == 0) {
        char buffer[64];
        close(channel[1]);
        while (read(channel[0], buffer, sizeof buffer) > 0) {
        }
        _exit(0);
    }
    close(channel[0]);
    return child;
}

static int finish_filter(pid_t child, int input) {
    int status = 0;
    waitpid(child, &status, 0);
    close(input);
    return WEXITSTATUS(status);
}

int main(void) {
    int channel[2];
    if (pipe(channel) != 0) {
        return 1;
    }
    pid_t child = start_filter(channel);
    if (child < 0 || write(channel[1], "one\ntwo\n", 8) != 8) {
        return 1;
    }
    return finish_filter(child, channel[1]);
}
