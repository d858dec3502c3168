/* A QEMU plugin for instructions.py. At each getppid() it prints how many instructions have run. */
#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>

/* The part of QEMU's plugin interface that this needs, since packages of QEMU lack its header. */
struct counter {
    void *scoreboard;
    size_t offset;
};
void *qemu_plugin_scoreboard_new(size_t size);
uint64_t qemu_plugin_u64_sum(struct counter counter);
size_t qemu_plugin_tb_n_insns(const void *block);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*callback)(uint64_t, void *));
void qemu_plugin_register_vcpu_tb_exec_inline_per_vcpu(void *block, int operation,
                                                       struct counter counter, uint64_t operand);
void qemu_plugin_register_vcpu_syscall_cb(uint64_t id,
                                          void (*callback)(uint64_t, unsigned, int64_t));

enum { ADD = 0, AARCH64_GETPPID = 173 };

int qemu_plugin_version = 3;
static struct counter executed;

static void on_translation(uint64_t id, void *block) {
    size_t length = qemu_plugin_tb_n_insns(block);
    qemu_plugin_register_vcpu_tb_exec_inline_per_vcpu(block, ADD, executed, length);
}

static void on_system_call(uint64_t id, unsigned thread, int64_t number) {
    if (number == AARCH64_GETPPID) {
        dprintf(1, "executed %" PRIu64 "\n", qemu_plugin_u64_sum(executed));
    }
}

int qemu_plugin_install(uint64_t id, const void *about_qemu, int argc, char **argv) {
    executed.scoreboard = qemu_plugin_scoreboard_new(sizeof(uint64_t));
    qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
    qemu_plugin_register_vcpu_syscall_cb(id, on_system_call);
    return 0;
}
