/* Preloaded in a cross build, this starts the target's programs under the emulator.

   It does what the kernel's binfmt_misc would, which needs root. It is compiled for both machines,
   so that an emulated program can start another. EMULATOR is the path of the emulator's script,
   and OWN_MACHINE is the building machine's number in an ELF header.

   These functions may run between vfork and exec, so they allocate nothing. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { HEAD = 256 }; /* As much of a file as the kernel looks at. */

static __typeof__(execve) *real_execve, *real_execvpe;
static __typeof__(posix_spawn) *real_spawn, *real_spawnp;

__attribute__((constructor)) static void find_real_functions(void) {
    if (real_spawnp) return;
    real_execve = dlsym(RTLD_NEXT, "execve");
    real_execvpe = dlsym(RTLD_NEXT, "execvpe");
    real_spawn = dlsym(RTLD_NEXT, "posix_spawn");
    real_spawnp = dlsym(RTLD_NEXT, "posix_spawnp");
}

/* Reads the start of a file, and says whether it is one that may be executed. */
static int read_head(const char *path, char head[HEAD]) {
    /* For an absolute path QEMU would open the sysroot's file, but exec takes this machine's. */
    char whole[PATH_MAX + 16] = "/proc/self/root";
    if (strlen(path) >= PATH_MAX) return 0;
    if (*path == '/') path = strcat(whole, path);
    int file = access(path, X_OK) ? -1 : open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0) return 0;
    memset(head, 0, HEAD);
    ssize_t length = read(file, head, HEAD - 1);
    close(file);
    return length >= 0;
}

static int is_foreign(const char head[HEAD]) {
    Elf64_Ehdr header;
    memcpy(&header, head, sizeof header);
    return !memcmp(head, ELFMAG, SELFMAG) && head[EI_CLASS] == ELFCLASS64 &&
           header.e_machine != OWN_MACHINE;
}

/* Finds the program as execvp would, and reads its start. */
static int search(const char *name, char path[PATH_MAX], char head[HEAD]) {
    const char *folder = getenv("PATH") ? getenv("PATH") : "/bin:/usr/bin";
    for (size_t length;; folder += length + 1) {
        length = strcspn(folder, ":");
        if (length + strlen(name) + 3 <= PATH_MAX) {
            *path = 0;
            strcat(strcat(strncat(path, folder, length), length ? "/" : "./"), name);
            if (read_head(path, head)) return 1;
        }
        if (!folder[length]) return 0;
    }
}

/* One call of exec, or of posix_spawn if `spawns`. */
struct call {
    int searches, spawns;
    char *const *env;
    pid_t *pid;
    const posix_spawn_file_actions_t *actions;
    const posix_spawnattr_t *attributes;
};

static int start_as_it_is(const char *name, char *const argv[], struct call call) {
    find_real_functions();
    if (!call.spawns) return (call.searches ? real_execvpe : real_execve)(name, argv, call.env);
    return (call.searches ? real_spawnp : real_spawn)(
        call.pid, name, call.actions, call.attributes, argv, call.env);
}

static int start(const char *name, char *const argv[], struct call call) {
    char found[PATH_MAX], head[HEAD], interpreters_head[HEAD];
    int is_searched = call.searches && !strchr(name, '/');
    if (!argv || !argv[0] || !(is_searched ? search(name, found, head) : read_head(name, head)))
        return start_as_it_is(name, argv, call);

    size_t count = 0, at = 0;
    while (argv[count]) count++;
    char *command[count + 4];
    command[at++] = EMULATOR;
    if (!memcmp(head, "#!", 2)) {
        char *end = head + strcspn(head, "\n");
        do *end-- = 0; while (*end == ' ' || *end == '\t');
        char *interpreter = head + 2 + strspn(head + 2, " \t");
        end = interpreter + strcspn(interpreter, " \t");
        char *option = end + strspn(end, " \t");
        *end = 0;
        if (!read_head(interpreter, interpreters_head) || !is_foreign(interpreters_head))
            return start_as_it_is(name, argv, call);
        command[at++] = interpreter;
        if (*option) command[at++] = option;
    } else if (!is_foreign(head)) {
        return start_as_it_is(name, argv, call);
    }
    command[at++] = is_searched ? found : (char *)name;
    memcpy(command + at, argv + 1, count * sizeof *argv);
    return start_as_it_is(EMULATOR, command, call);
}

int execve(const char *path, char *const argv[], char *const env[]) {
    return start(path, argv, (struct call){.env = env});
}

int execvpe(const char *name, char *const argv[], char *const env[]) {
    return start(name, argv, (struct call){.searches = 1, .env = env});
}

int execv(const char *path, char *const argv[]) { return execve(path, argv, environ); }

int execvp(const char *name, char *const argv[]) { return execvpe(name, argv, environ); }

int posix_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
                const posix_spawnattr_t *attributes, char *const argv[], char *const env[]) {
    return start(path, argv, (struct call){0, 1, env, pid, actions, attributes});
}

int posix_spawnp(pid_t *pid, const char *name, const posix_spawn_file_actions_t *actions,
                 const posix_spawnattr_t *attributes, char *const argv[], char *const env[]) {
    return start(name, argv, (struct call){1, 1, env, pid, actions, attributes});
}

/* Gathers a function's arguments into `argv`, and leaves `rest` at whatever follows their end. */
#define GATHER(first)                                \
    va_list rest;                                    \
    size_t count = 1;                                \
    va_start(rest, first);                           \
    while (va_arg(rest, char *)) count++;            \
    va_end(rest);                                    \
    char *argv[count + 1];                           \
    argv[0] = (char *)first;                         \
    va_start(rest, first);                           \
    for (size_t at = 1; at <= count; at++) argv[at] = va_arg(rest, char *)

int execl(const char *path, const char *first, ...) {
    GATHER(first);
    va_end(rest);
    return execv(path, argv);
}

int execlp(const char *name, const char *first, ...) {
    GATHER(first);
    va_end(rest);
    return execvp(name, argv);
}

int execle(const char *path, const char *first, ...) {
    GATHER(first);
    char **env = va_arg(rest, char **);
    va_end(rest);
    return execve(path, argv, env);
}
