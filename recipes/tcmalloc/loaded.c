#include <dlfcn.h>
#include <stdio.h>
int main(void) { puts(dlsym(0, "tc_version") ? "tcmalloc is loaded" : "it is not"); }
