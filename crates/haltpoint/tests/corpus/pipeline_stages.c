// expect: deadlock
#include <pthread.h>

pthread_mutex_t inbox_lock = PTHREAD_MUTEX_INITIALIZER;
pthread_mutex_t work_lock = PTHREAD_MUTEX_INITIALIZER;
pthread_mutex_t spare_lock = PTHREAD_MUTEX_INITIALIZER;
pthread_barrier_t ready;
int inbox = 4, work = 2, spare = 1;

static void *decode(void *unused) {
    pthread_mutex_lock(&inbox_lock);
    pthread_barrier_wait(&ready);
    pthread_mutex_lock(&work_lock); // WAITS
    inbox--, work++;
    pthread_mutex_unlock(&work_lock);
    pthread_mutex_unlock(&inbox_lock);
    return unused;
}

static void *encode(void *unused) {
    pthread_mutex_lock(&work_lock);
    pthread_barrier_wait(&ready);
    pthread_mutex_lock(&spare_lock); // WAITS
    work--, spare++;
    pthread_mutex_unlock(&spare_lock);
    pthread_mutex_unlock(&work_lock);
    return unused;
}

static void *refill(void *unused) {
    pthread_mutex_lock(&spare_lock);
    pthread_barrier_wait(&ready);
    pthread_mutex_lock(&inbox_lock); // WAITS
    spare--, inbox++;
    pthread_mutex_unlock(&inbox_lock);
    pthread_mutex_unlock(&spare_lock);
    return unused;
}

int main(void) {
    void *(*stages[])(void *) = {decode, encode, refill};
    pthread_t threads[3];
    pthread_barrier_init(&ready, NULL, 3);
    for (int i = 0; i < 3; i++) {
        pthread_create(&threads[i], NULL, stages[i], NULL);
    }
    return pthread_join(threads[0], NULL);
}
