// expect: deadlock
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER;
pthread_t writer;
int closing;

static void *write_entries(void *unused) {
    for (int done = 0; !done;) {
        usleep(1000);
        pthread_mutex_lock(&log_lock); // WAITS
        done = closing;
        pthread_mutex_unlock(&log_lock);
    }
    return unused;
}

static void log_open(void) {
    pthread_create(&writer, NULL, write_entries, NULL);
}

static void log_close(void) {
    pthread_mutex_lock(&log_lock);
    closing = 1;
    pthread_join(writer, NULL); // WAITS
    pthread_mutex_unlock(&log_lock);
}

int main(void) {
    log_open();
    puts("served 0 requests");
    log_close();
    return 0;
}
