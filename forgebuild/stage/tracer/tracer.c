/* Preloaded in a build's commands, this logs the files that they touch outside the tree.

   FORGE_TRACE is LOG:SEEN:TREE/:STATE/. Paths in the last two folders are left out, and SEEN is a
   table, shared by all processes, that keeps a line from being logged twice. Both only keep the
   log short: host_files.py decides what counts.

   A line is KIND PROGRAM CTIME MTIME SIZE PATH, with tabs between and a zero byte at its end.
   These functions may run between vfork and exec, so they allocate nothing. */
#undef _FORTIFY_SOURCE /* It would define some of these functions itself. */
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static char settings[4 * PATH_MAX], program[NAME_MAX + 1], *log_path, *seen_path, *tree, *state;

/* The tracer's own calls go to the kernel, or they would be traced too. */
static int open_untraced(const char *path, int flags) {
    return syscall(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC, 0);
}

static int starts_with(const char *text, const char *start) {
    return !strncmp(text, start, strlen(start));
}

static int is_left_out(const char *path) {
    return *path != '/' || starts_with(path, tree) || starts_with(path, state);
}

static uint64_t hash(uint64_t sum, const char *text) {
    for (; *text; text++) sum = (sum ^ (unsigned char)*text) * 0x100000001b3;
    return sum;
}

/* Returns the table's entry that holds this hash, or the one to put it in. */
static uint64_t *entry_for(uint64_t sum) {
    static uint64_t *table, spare;
    if (!table) {
        int file = open_untraced(seen_path, O_RDWR);
        table = mmap(NULL, SEEN_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
        syscall(SYS_close, file);
    }
    if (table == MAP_FAILED) return &spare;
    uint64_t *entry = table + (sum >> 16) % (SEEN_BYTES / sizeof *table - 8);
    for (int tries = 0; tries < 8 && *entry && *entry != sum; tries++) entry++;
    return entry;
}

/* Logs a whole path. `file` is open on it, or negative. */
static void log_line(const char *kind, const char *path, int file) {
    uint64_t sum = hash(hash(hash(0xcbf29ce484222325, kind), program), path);
    uint64_t *entry = entry_for(sum);
    if (*entry == sum) return;

    struct stat status = {0};
    if (file >= 0) syscall(SYS_fstat, file, &status);
    else if (strcmp(kind, "missed") && strcmp(kind, "sought"))
        syscall(SYS_newfstatat, AT_FDCWD, path, &status, 0);
    char line[PATH_MAX + NAME_MAX + 100];
    int length = 1 + snprintf(line, sizeof line, "%s\t%s\t%lld\t%lld\t%lld\t%.*s", kind, program,
                              status.st_ctim.tv_sec * 1000000000LL + status.st_ctim.tv_nsec,
                              status.st_mtim.tv_sec * 1000000000LL + status.st_mtim.tv_nsec,
                              (long long)status.st_size, PATH_MAX, path);
    int log = open_untraced(log_path, O_WRONLY | O_APPEND);
    if (syscall(SYS_write, log, line, length) == length) *entry = sum;
    syscall(SYS_close, log);
}

/* Finds the real path of an open file, or of the current folder. It is empty if there is none. */
static void real_path(int file, char path[PATH_MAX]) {
    char link[32] = "/proc/self/cwd";
    if (file != AT_FDCWD) snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    ssize_t length = readlink(link, path, PATH_MAX - 1);
    path[length < 0 ? 0 : length] = 0;
}

/* Logs a name as it was spelled, since a link on its way may be switched later. */
static void note(const char *kind, int folder, const char *name, int file) {
    if (!state || !name || starts_with(name, "/proc/") || starts_with(name, "/dev/")) return;
    int error = errno;
    char path[PATH_MAX] = "", real[PATH_MAX] = "";
    if (*name != '/') real_path(folder, path);
    size_t length = strlen(path);
    snprintf(path + length, PATH_MAX - length, "%s%s", length ? "/" : "", name);
#ifdef EMULATED /* The emulator may have taken that name from the sysroot. */
    if (file >= 0) *path = 0;
#endif
    if (is_left_out(path) && file >= 0) real_path(file, real); /* A link may lead out. */
    if (!is_left_out(real)) log_line(kind, real, file);
    if (!is_left_out(path) || !is_left_out(real)) log_line(kind, path, file);
    errno = error;
}

static void note_open(int folder, const char *name, int writes, int file) {
    if (file >= 0) note(writes ? "wrote" : "read", folder, name, file);
    else if (errno == ENOENT && !writes) note("missed", folder, name, -1);
}

static int note_library(struct dl_phdr_info *library, size_t size, void *unused) {
    if (!is_left_out(library->dlpi_name)) log_line("ran", library->dlpi_name, -1);
    return 0;
}

__attribute__((constructor)) static void start(void) {
    int error = errno;
    char *rest = settings, path[PATH_MAX];
    ssize_t length = readlink("/proc/self/exe", path, PATH_MAX - 1);
    if (length > 0 && getenv("FORGE_TRACE")) {
        path[length] = 0;
        snprintf(program, sizeof program, "%.*s", NAME_MAX, strrchr(path, '/') + 1);
        snprintf(settings, sizeof settings, "%s", getenv("FORGE_TRACE"));
        log_path = strsep(&rest, ":"), seen_path = strsep(&rest, ":"), tree = strsep(&rest, ":");
        state = rest;
    }
#ifndef EMULATED
    if (state) {
        note("ran", AT_FDCWD, path, -1);
        dl_iterate_phdr(note_library, NULL);
    }
#endif
    errno = error;
}

/* The C library's function of this name, or that of another preloaded library. */
#define FIND_NEXT(name)               \
    static __typeof__(name) *next;    \
    if (!next) next = dlsym(RTLD_NEXT, #name)

#define ALSO_NAMED(name, other) __asm__(".globl " #other "\n.set " #other ", " #name)

static int traced_open(int folder, const char *name, int flags, mode_t mode) {
    FIND_NEXT(openat);
    int file = next(folder, name, flags, mode);
    if (!(flags & (O_PATH | O_DIRECTORY))) note_open(folder, name, flags & O_ACCMODE, file);
    return file;
}

#define OPEN(folder)                                                              \
    va_list rest;                                                                 \
    va_start(rest, flags);                                                        \
    int creates = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE;            \
    mode_t mode = creates ? va_arg(rest, mode_t) : 0;                             \
    va_end(rest);                                                                 \
    return traced_open(folder, name, flags, mode)

int open(const char *name, int flags, ...) { OPEN(AT_FDCWD); }
ALSO_NAMED(open, open64);
ALSO_NAMED(open, __open_2);
ALSO_NAMED(open, __open64_2);

int openat(int folder, const char *name, int flags, ...) { OPEN(folder); }
ALSO_NAMED(openat, openat64);
ALSO_NAMED(openat, __openat_2);
ALSO_NAMED(openat, __openat64_2);

static FILE *noted(const char *name, const char *mode, FILE *stream) {
    note_open(AT_FDCWD, name, *mode != 'r' || strchr(mode, '+'), stream ? fileno(stream) : -1);
    return stream;
}

FILE *fopen(const char *name, const char *mode) {
    FIND_NEXT(fopen);
    return noted(name, mode, next(name, mode));
}
ALSO_NAMED(fopen, fopen64);

FILE *freopen(const char *name, const char *mode, FILE *stream) {
    FIND_NEXT(freopen);
    return noted(name, mode, next(name, mode, stream));
}
ALSO_NAMED(freopen, freopen64);

int unlinkat(int folder, const char *name, int flags) {
    FIND_NEXT(unlinkat);
    int result = next(folder, name, flags);
    if (!result) note("wrote", folder, name, -1);
    return result;
}

DIR *opendir(const char *name) {
    FIND_NEXT(opendir);
    DIR *folder = next(name);
    if (folder) note("listed", AT_FDCWD, name, dirfd(folder));
    return folder;
}

DIR *fdopendir(int file) {
    FIND_NEXT(fdopendir);
    note("listed", file, ".", file);
    return next(file);
}

/* A compiler drops a folder that `stat` does not find. Python only asks it about a module's
   source, if it has the bytecode. glibc has no `stat` to hand on to before 2.33. */
static int traced_stat(const char *name, struct stat *status) {
    int result = syscall(SYS_newfstatat, AT_FDCWD, name, status, 0);
    const char *suffix = result ? NULL : strrchr(name, '.');
    if (result && errno == ENOENT) note("sought", AT_FDCWD, name, -1);
    if (suffix && !strcmp(suffix, ".py")) note("read", AT_FDCWD, name, -1);
    return result;
}

int stat(const char *name, struct stat *status) { return traced_stat(name, status); }
ALSO_NAMED(stat, stat64);

int __xstat(int version, const char *name, struct stat *status) { return traced_stat(name, status); }
ALSO_NAMED(__xstat, __xstat64);
