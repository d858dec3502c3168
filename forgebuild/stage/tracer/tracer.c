/* Preloaded in a build's commands, this logs the files that they touch outside the tree.

   FORGE_TRACE is LOG:SEEN:TREE/:STATE/. Paths in the last two folders are left out, and SEEN is a
   table, shared by all processes, that keeps a line from being logged twice. Both only keep the
   log short: host_files.py decides what counts.

   A line is KIND PROGRAM CTIME MTIME SIZE PATH, with tabs between and a zero byte at its end.
     read, listed, ran   A file was opened, a folder listed, or a program or library loaded.
     opened, wrote       A file was opened for both, or it was written, replaced or removed.
     missed, sought      `open` or `stat` found nothing there.
     found               `stat` found a folder.

   These functions may run on a small stack, or between vfork and exec. They allocate nothing. */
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
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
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
    char head[NAME_MAX + 100];
    int length = snprintf(head, sizeof head, "%s\t%s\t%lld\t%lld\t%lld\t", kind, program,
                          status.st_ctim.tv_sec * 1000000000LL + status.st_ctim.tv_nsec,
                          status.st_mtim.tv_sec * 1000000000LL + status.st_mtim.tv_nsec,
                          (long long)status.st_size);
    struct iovec line[] = {{head, length}, {(char *)path, strlen(path) + 1}};
    int log = open_untraced(log_path, O_WRONLY | O_APPEND);
    if (writev(log, line, 2) == length + line[1].iov_len) *entry = sum;
    syscall(SYS_close, log);
}

/* Finds the real path of an open file, or of the current folder. It is empty if there is none. */
static void real_path(int file, char path[PATH_MAX]) {
    char link[32] = "/proc/self/cwd";
    if (file != AT_FDCWD) snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    ssize_t length = readlink(link, path, PATH_MAX - 1);
    path[length < 0 ? 0 : length] = 0;
}

static void whole_path(int folder, const char *name, char path[PATH_MAX]) {
    *path = 0;
    if (*name != '/') real_path(folder, path);
    size_t length = strlen(path);
    snprintf(path + length, PATH_MAX - length, "%s%s", length ? "/" : "", name);
}

/* Logs a name as it was spelled, since a link on its way may be switched later. */
static void note(const char *kind, int folder, const char *name, int file) {
    if (!state || !name || starts_with(name, "/proc/") || starts_with(name, "/dev/")) return;
    int error = errno;
    char path[PATH_MAX];
    whole_path(folder, name, path);
#ifdef EMULATED /* The emulator may have taken that name from the sysroot. */
    if (file >= 0) real_path(file, path);
#endif
    if (!is_left_out(path)) {
        log_line(kind, path, file);
    } else if (file >= 0) {
        real_path(file, path);
        if (!is_left_out(path)) { /* A link led out of the tree. */
            log_line(kind, path, file);
            whole_path(folder, name, path);
            log_line(kind, path, file);
        }
    }
    errno = error;
}

static int note_library(struct dl_phdr_info *library, size_t size, void *unused) {
    if (*library->dlpi_name == '/') note("ran", AT_FDCWD, library->dlpi_name, -1);
    return 0;
}

/* At its end, a program also has the libraries that it opened itself. */
__attribute__((destructor)) static void note_libraries(void) {
#ifndef EMULATED
    dl_iterate_phdr(note_library, NULL);
#endif
}

/* The C library's functions. Another library's constructor may need them before ours has run. */
static struct {
    __typeof__(openat) *openat;
    __typeof__(fopen) *fopen;
    __typeof__(freopen) *freopen;
    __typeof__(opendir) *opendir;
    __typeof__(fdopendir) *fdopendir;
    __typeof__(unlinkat) *unlinkat;
    __typeof__(linkat) *linkat;
    __typeof__(renameat) *renameat;
} real;

static __typeof__(real) *next(void) {
    if (!real.renameat) {
        real.openat = dlsym(RTLD_NEXT, "openat");
        real.fopen = dlsym(RTLD_NEXT, "fopen");
        real.freopen = dlsym(RTLD_NEXT, "freopen");
        real.opendir = dlsym(RTLD_NEXT, "opendir");
        real.fdopendir = dlsym(RTLD_NEXT, "fdopendir");
        real.unlinkat = dlsym(RTLD_NEXT, "unlinkat");
        real.linkat = dlsym(RTLD_NEXT, "linkat");
        real.renameat = dlsym(RTLD_NEXT, "renameat");
    }
    return &real;
}

__attribute__((constructor)) static void start(void) {
    int error = errno;
    next(); /* Later, it would clear the program's dlerror. */
    char *rest = settings, path[PATH_MAX];
    ssize_t length = readlink("/proc/self/exe", path, PATH_MAX - 1);
    if (length > 0 && getenv("FORGE_TRACE")) {
        path[length] = 0;
        snprintf(program, sizeof program, "%.*s", NAME_MAX, strrchr(path, '/') + 1);
        snprintf(settings, sizeof settings, "%s", getenv("FORGE_TRACE"));
        log_path = strsep(&rest, ":"), seen_path = strsep(&rest, ":"), tree = strsep(&rest, ":");
        state = rest;
        note("ran", AT_FDCWD, path, -1);
        note("ran", AT_FDCWD, (char *)getauxval(AT_EXECFN), -1);
        note_libraries();
    }
    errno = error;
}

/* Without this, AddressSanitizer refuses any preloaded library. */
const char *__asan_default_options(void) { return "verify_asan_link_order=0"; }

#define ALSO_NAMED(name, other) __asm__(".globl " #other "\n.set " #other ", " #name)

static void note_open(int folder, const char *name, int flags, int file) {
    int writes = flags & (O_WRONLY | O_TRUNC | O_APPEND | O_EXCL);
    if (file >= 0) note(writes ? "wrote" : flags & O_RDWR ? "opened" : "read", folder, name, file);
    else if (errno == ENOENT && !writes) note("missed", folder, name, -1);
}

static int traced_open(int folder, const char *name, int flags, va_list rest) {
    int creates = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE;
    int file = next()->openat(folder, name, flags, creates ? va_arg(rest, mode_t) : 0);
    if (!(flags & (O_PATH | O_DIRECTORY))) note_open(folder, name, flags, file);
    return file;
}

int open(const char *name, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int file = traced_open(AT_FDCWD, name, flags, rest);
    va_end(rest);
    return file;
}
ALSO_NAMED(open, open64);
ALSO_NAMED(open, __open_2);
ALSO_NAMED(open, __open64_2);

int openat(int folder, const char *name, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int file = traced_open(folder, name, flags, rest);
    va_end(rest);
    return file;
}
ALSO_NAMED(openat, openat64);
ALSO_NAMED(openat, __openat_2);
ALSO_NAMED(openat, __openat64_2);

static FILE *noted(const char *name, const char *mode, FILE *stream) {
    int flags = *mode != 'r' ? O_WRONLY : strchr(mode, '+') ? O_RDWR : O_RDONLY;
    note_open(AT_FDCWD, name, flags, stream ? fileno(stream) : -1);
    return stream;
}

FILE *fopen(const char *name, const char *mode) {
    return noted(name, mode, next()->fopen(name, mode));
}
ALSO_NAMED(fopen, fopen64);

FILE *freopen(const char *name, const char *mode, FILE *stream) {
    return noted(name, mode, next()->freopen(name, mode, stream));
}
ALSO_NAMED(freopen, freopen64);

DIR *opendir(const char *name) {
    DIR *folder = next()->opendir(name);
    if (folder) note("listed", AT_FDCWD, name, dirfd(folder));
    return folder;
}

DIR *fdopendir(int file) {
    note("listed", file, ".", file);
    return next()->fdopendir(file);
}

static int if_done(int result, const char *kind, int folder, const char *name) {
    if (!result) note(kind, folder, name, -1);
    return result;
}

int unlinkat(int folder, const char *name, int flags) {
    return if_done(next()->unlinkat(folder, name, flags), "wrote", folder, name);
}

int linkat(int from, const char *name, int to, const char *new_name, int flags) {
    return if_done(next()->linkat(from, name, to, new_name, flags), "read", from, name);
}

int renameat(int from, const char *name, int to, const char *new_name) {
    return if_done(next()->renameat(from, name, to, new_name), "wrote", to, new_name);
}

int rename(const char *name, const char *new_name) {
    return renameat(AT_FDCWD, name, AT_FDCWD, new_name);
}

/* This and `stat` go to the kernel, since older releases of glibc have none to hand on to. */
int renameat2(int from, const char *name, int to, const char *new_name, unsigned flags) {
    if (!flags) return renameat(from, name, to, new_name);
    return if_done(syscall(SYS_renameat2, from, name, to, new_name, flags), "wrote", to, new_name);
}

/* A compiler drops a folder that `stat` does not find. Python only asks it about a module's
   source, if it has the bytecode. */
int stat(const char *name, struct stat *status) {
    int result = syscall(SYS_newfstatat, AT_FDCWD, name, status, 0);
    const char *suffix = result ? NULL : strrchr(name, '.');
    if (result && errno == ENOENT) note("sought", AT_FDCWD, name, -1);
    else if (!result && S_ISDIR(status->st_mode)) note("found", AT_FDCWD, name, -1);
    else if (suffix && !strcmp(suffix, ".py")) note("read", AT_FDCWD, name, -1);
    return result;
}
ALSO_NAMED(stat, stat64);

int __xstat(int version, const char *name, struct stat *status) { return stat(name, status); }
ALSO_NAMED(__xstat, __xstat64);
