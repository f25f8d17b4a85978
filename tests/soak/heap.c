// Preloaded into the daemon, whose stdin is then a socket of the test's. For each byte that arrives there, it replies
// with the bytes that are allocated. A byte above 0 first leaks a block of that size.

#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

#if __GLIBC_PREREQ(2, 33)
#define mallinfo mallinfo2
#endif

static int requests;
static void *volatile leaked;

static void *serve(void *unused) {
    unsigned char size;
    while (read(requests, &size, 1) == 1) {
        if (size > 0) leaked = malloc(size);
        struct mallinfo heap = mallinfo();
        int64_t bytes = heap.uordblks + heap.hblkhd;
        if (write(requests, &bytes, sizeof bytes) < 0) break;
    }
    // The test has ended, perhaps by being killed.
    kill(getpid(), SIGTERM);
    return unused;
}

__attribute__((constructor)) static void start(void) {
    // The daemon's children get neither this library nor the socket.
    unsetenv("LD_PRELOAD");
    requests = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    close(STDIN_FILENO);
    open("/dev/null", O_RDONLY);

    pthread_t thread;
    pthread_create(&thread, NULL, serve, NULL);
}
